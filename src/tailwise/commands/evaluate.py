"""tailwise evaluate"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from tailwise import console
from tailwise.answers.records import NO_BOX
from tailwise.answers.scoring.assessment import Assessment
from tailwise.answers.scoring.shortcut_scores import with_scores
from tailwise.calling import takes
from tailwise.collection.labels.as_data import read_if_labels_file
from tailwise.collection.labels.renames import names_after
from tailwise.commands.results import Scores
from tailwise.config import DataOptions, data_options, taken_by
from tailwise.data.audit.account import groups_used
from tailwise.data.audit.shortcut_search import Shortcut
from tailwise.data.manifest import Manifest
from tailwise.data.origin import Data, describe
from tailwise.data.reading import UNKNOWN_CLASS, read_test_data
from tailwise.data.tables.spreadsheet import write_csv
from tailwise.errors import TailwiseError, explain_exhaustion
from tailwise.files import PathLike, to_json, write_json
from tailwise.keywords import EvaluateKeywords
from tailwise.prediction.evaluation import Contender, change
from tailwise.prediction.options import RuleOptions
from tailwise.prediction.whole_frames import leave_out_whole_frames
from tailwise.runs import run_folder
from tailwise.runs.outputs import Output, check_outside, copy_out


@takes(RuleOptions, DataOptions)
@explain_exhaustion()
def evaluate(
    run: PathLike,
    data: Data,
    *,
    against: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    abstain: bool = False,
    device: str = "auto",
    precision: str | None = None,
    **options: Unpack[EvaluateKeywords],
) -> Scores:
    """Score a model on DATA's test split, else its val split, else all of it.

    Returns the fields of metrics.json, and `drift`. With `only`, images of other classes are left
    out; with `abstain`, an image that gets no answer counts as missed. With `against`, another run,
    the field `against` says what changed from that model to this one. With `out`, a folder, also
    writes the scores, the predictions and a report there.
    """
    rule = taken_by(RuleOptions, rest := {**options})
    reading, only = data_options(rest), rule.only
    outputs = None if out is None else _outputs(Path(out), data, overwrite)

    asked = (rule, abstain, reading.encoding)
    this = Contender(run, *asked)
    other = None if against is None else this.rival(against, *asked)
    labelled = read_if_labels_file(data, reading)
    # Other DATA may have the new names already, and a labels file has.
    is_own = this.run.has_config and not labelled and this.run.was_trained_on(describe(data))
    names = names_after(this.run.renamings)
    names = {old: new for old, new in names.items() if is_own or old not in this.model.classes}
    manifest = read_test_data(data, reading, this.classes, names, labelled)
    if this.run.group_rule and not (reading.group_column or reading.group_pattern):
        this.run.group_rule.name_groups(manifest)
    for contender in filter(None, (this, other)):
        leave_out_whole_frames(contender.model, manifest.used(), reading)
    entries, warnings = manifest.used(), list(_left_out(manifest))
    if seen := int(this.trained_on(entries).sum()):
        warnings.append(f"The model trained on {seen:,} of these images, so the scores flatter it.")
    for warning in warnings:
        console.warn(warning)

    scored = this.assess(entries, device, precision, search=True)
    metrics = scored.metrics(entries[0].split, abstain)
    caveats = {"trained_on": seen, "unsplit": manifest.unsplit, "only": only and [*this.classes]}
    metrics |= {name: value for name, value in caveats.items() if value}
    metrics["bursts"], pictured = this.bursts(scored)
    if shortcuts := with_scores(map(Shortcut.of, this.run.shortcuts), scored):
        metrics["shortcuts"] = shortcuts
    metrics |= this.fitness(scored)
    if metrics["drift"]["found"]:
        console.warn(metrics["drift"]["sentence"])
        warnings.insert(0, metrics["drift"]["sentence"])
    if other:
        metrics["against"] = change(this, scored, other, device, precision)
    if outputs:
        about: dict[str, Any] = {"run": describe(run), "data": describe(data), "warnings": warnings}
        about["groups"] = groups_used(manifest)
        about["leaks"] = pictured.get("leaks", [])
        _write_results(outputs, this, scored, metrics, about)
    return Scores(metrics)


def _left_out(manifest: Manifest) -> Iterator[str]:
    unknown = sorted({entry.label for entry in manifest.entries if entry.reason == UNKNOWN_CLASS})
    if unknown:
        yield f"Not scored, since the model cannot answer them: {console.some_of(unknown, 20)}."
    if whole := sum(entry.reason == NO_BOX for entry in manifest.entries):
        yield f"Not scored: {console.counted(whole, 'image')} with {NO_BOX}."
    for entry in manifest.entries:
        if entry.reason not in ("", UNKNOWN_CLASS, NO_BOX):
            yield f"Skipped {entry.path}: {entry.reason}."


def _outputs(out: Path, data: Data, overwrite: bool) -> dict[str, Output]:
    check_outside(out, data)
    if run_folder.is_run(out):
        raise TailwiseError(f"--out {out} holds a run, with results of its own. Choose another.")
    names = (run_folder.METRICS, run_folder.PREDICTIONS, run_folder.REPORT)
    return {name: Output(out / name, overwrite, [Path(describe(data))]) for name in names}


def _write_results(
    outputs: dict[str, Output],
    this: Contender,
    scored: Assessment,
    metrics: dict[str, Any],
    about: dict[str, Any],
) -> None:
    from tailwise.report.pages import write_evaluation

    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch)
        write_json(made / run_folder.METRICS, metrics)
        columns = [*scored.columns, *(["discard"] if this.discarding else [])]
        rows = (
            row | {"discard": to_json(row.get("discard"), None)} for row in this.records(scored)
        )
        write_csv(made / run_folder.PREDICTIONS, columns, rows)
        write_evaluation(made, about, scored.entries, this.run, this.model.taxonomy)
        copy_out(made, outputs)
