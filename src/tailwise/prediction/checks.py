"""A person's answers, which stand in place of the model's."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tailwise.answers.answering import Answering
from tailwise.answers.records import FIELDS, NO_BOX, Record
from tailwise.answers.taxa import NO_TAXON, TAXON_FIELDS
from tailwise.collection.features.extraction import Chunk
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.collection.labels.matcher import Files, Matcher, keys_of
from tailwise.collection.labels.renames import names_since
from tailwise.config import NONE, DataOptions
from tailwise.data.manifest import Entry
from tailwise.errors import TailwiseError
from tailwise.files import PathLike
from tailwise.model.model import Model
from tailwise.prediction.stream import Job
from tailwise.runs.run import Run

CHECK_FIELDS = ("checked", "model_predicted")
NO_ANSWER = "\0"  # the label of an image that a person left out. No class can have this name
_OF_THE_MODEL = [name for name in FIELDS if name not in ("path", "unfamiliarity")]


def labels_for(run: Run, given: PathLike | None, reading: DataOptions) -> LabelsFile | None:
    """The file that `--labels` names, or else the run's own."""
    if given == NONE:
        return None
    if not (path := given or (run.newest_labels if run.has_config else None)):
        return None
    if not os.path.exists(path):
        cause = f"--labels {path}" if given else f"The run's labels file, {path},"
        raise TailwiseError(
            f"{cause} does not exist. Give --labels a table with the columns path and label, or "
            "give --labels none for the model's own answers."
        )
    root = reading.root if given else ""  # the run's own labels are not about this input's folder
    return run.labels_file(path, reading.encoding, root)


def with_present_names(run: Run, labels: LabelsFile | None) -> Model:
    """Return the run's model under the names that the labels file has given its classes since."""
    model = run.model()
    if not (labels and run.has_config and labels.renamings() != run.renamings):
        return model
    renamed = labels.renamed()
    in_data = {entry.data_label or entry.label for entry in run.entries if entry.origin != "added"}
    present = {renamed.get(name, name) for name in in_data} | {d.label for d in labels.read()}
    since = names_since(labels.renamings(), len(run.renamings), present)
    names = {name: since.get(name, name) for name in model.classes}
    if len(set(names.values())) < len(names):
        raise TailwiseError(
            f"{labels.path} has merged classes that this model still tells apart. Train it again, "
            "or give --labels none for the model's own answers."
        )
    if taxonomy := model.taxonomy:
        taxonomy = replace(taxonomy, lineages={names[c]: t for c, t in taxonomy.lineages.items()})
    background = model.background and names[model.background]
    return replace(model, classes=[*names.values()], taxonomy=taxonomy, background=background)


class Checks:
    """Finds a person's answer for each image of a stream."""

    def __init__(self, decisions: Sequence[Decision]) -> None:
        # In a table that people fill in themselves, a blank may only be a row still to do.
        self._labels = [d.label or ("" if d.by_path else NO_ANSWER) for d in decisions]
        self._matcher = Matcher(keys_of(Files().identify(decisions)))
        self.classes = sorted(set(self._labels) - {"", NO_ANSWER})

    def marking(self, chunks: Iterable[Chunk[Job]]) -> Iterator[Chunk[Job]]:
        for chunk in chunks:
            jobs = list(chunk.items)
            read = [
                n for n, d in enumerate(chunk.digests) if d and chunk.failures[n] in ("", NO_BOX)
            ]
            images = [Entry(jobs[n].location, "", digest=chunk.digests[n]) for n in read]
            for number, match in zip(read, self._matcher.find(images), strict=True):
                if match.numbers:
                    jobs[number] = jobs[number]._replace(label=self._labels[match.numbers[-1]])
            yield replace(chunk, items=jobs)


def with_check(record: Record, label: str, answering: Answering) -> Record:
    """The model's record with CHECK_FIELDS, and with a person's `label` as its answer, if any."""
    marked = record | {"checked": bool(label), "model_predicted": record["predicted"]}
    if not label:
        return marked
    if label == NO_ANSWER:
        withheld = {"status": "abstained", "reason": "left out by a person"}
        return marked | dict.fromkeys([*_OF_THE_MODEL, *answering.fields]) | withheld
    marked |= dict.fromkeys(_OF_THE_MODEL) | {"predicted": label, "confidence": 1.0, "status": "ok"}
    if "candidates" in answering.fields:
        marked["candidates"] = [label]
    if (taxa := answering.taxa) and label in (classes := answering.model.classes):
        answer = np.array([classes.index(label)])
        marked |= next(taxa.fields(1.0 * (taxa.of_class[answer] != NO_TAXON), answer, 1))
    elif taxa:
        marked |= zip(TAXON_FIELDS, (label, taxa.ranks[0], 1.0), strict=True)
    return marked
