"""Everything that a page says about each class, and the pictures that go with it."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tailwise.console import counted
from tailwise.data.taxonomy.tree import Taxonomy, taxa_of
from tailwise.metrics._imbalance import shot_groups
from tailwise.report import findings, wording
from tailwise.report.examples import Examples
from tailwise.report.findings import Confusions, Row
from tailwise.report.thumbnails import thumbnails

_PAIRS, _SUSPECTS, _NEEDY, _RIVALS, _STRIP = 6, 24, 8, 6, 3
# Each costs a decoding, so a page has only so many beyond one for every class.
_TYPICAL_PICTURES, _MISTAKE_PICTURES = 400, 300
# A side in pixels, and the characters that all such pictures may take together.
_SMALL, _LARGE = (160, 7_000_000), (480, 1_500_000)

Class = dict[str, Any]


def scored_classes(metrics: dict[str, Any], unscorable: dict[str, str]) -> list[Class]:
    """Largest first. `examples` counts images, until the manifest shows which are independent."""
    crossed, low = metrics["evaluated_on"] == "cross-validation", set(findings.understated(metrics))
    reasons = {} if metrics["evaluated_on"] == "test" else unscorable
    otherwise = "all its images are in one burst or group" if crossed else "none was held out"
    if metrics["evaluated_on"] == "test":
        otherwise = "the test images include none of it"
    if only := metrics.get("only"):
        reasons = dict.fromkeys(metrics["per_class"].keys() - only, "--only leaves it out")
    classes = [
        scores
        | {
            "name": name,
            "group": str(shot_groups(scores["train"], metrics["shots"])),
            "examples": scores["train"],
            "unscored": reasons.get(name, otherwise),
            "excluded": bool(only) and name not in (only or ()),
            "understated": name in low,
            # With none of its own images scored, every use of its name is bound to be wrong.
            "precision": scores["precision"] if scores["support"] else None,
        }
        for name, scores in metrics["per_class"].items()
    ]
    return sorted(classes, key=lambda scores: -scores["train"])


def scored_sections(
    classes: list[Class],
    predictions: Callable[[], Iterable[Row]],
    checked: Iterable[Row],
    manifest: Iterable[Row],
    taxonomy: Taxonomy | None,
    tested: Iterable[Row] = (),
) -> dict[str, Any]:
    """Return the values of a page with scores.

    Doubted labels are counted among `checked`, as the review page lists them. Those among `tested`
    are only shown.
    """
    confusions, examples = Confusions(predictions()), Examples()
    ranked = confusions.worst_pairs(_RIVALS)
    # After the worst of all, every class gets a picture of one mistake before any gets a second.
    pairs = list(dict.fromkeys(ranked[:_PAIRS] + confusions.worst_pairs(1) + ranked))
    del pairs[_MISTAKE_PICTURES:]
    examples.read_mistakes(predictions(), set(pairs))
    doubted = examples.read_checked(checked)
    examples.read_checked(tested)
    examples.read_manifest(manifest)
    for one in classes:
        one["examples"] = examples.independent[one["name"]] or one["train"]
        one["taxa"] = taxa_of(taxonomy, one["name"])
        one["outcome"] = findings.outcome(one, confusions.taken_for[one["name"]])

    suspects = examples.suspects(_SUSPECTS)
    featured = {name for pair in pairs[:_PAIRS] for name in pair}
    featured |= {row.get(key) or "" for row in suspects for key in ("label", "predicted")}
    typical = _some_of_each(classes, examples.typical, featured)
    shown = _some_of_each(classes, examples.any_of, set())
    shown |= {name: rows for name, rows in typical.items() if rows}
    each = min(_STRIP, _MISTAKE_PICTURES // max(1, len(pairs)))
    mistakes = {
        pair: examples.mistakes(pair, _STRIP if rank < _PAIRS else each)
        for rank, pair in enumerate(pairs)
    }
    numbers = {one["name"]: number for number, one in enumerate(classes)}

    def rivals(counts: Counter[str]) -> dict[str, Any]:
        listed = [[numbers[name], count] for name, count in counts.most_common(_RIVALS)]
        return {"listed": listed, "more": max(0, len(counts) - _RIVALS)}

    def unlike(rows: list[Row], shown: list[Row]) -> list[Row]:
        return [row for row in rows if all(row["path"] != other["path"] for other in shown)]

    def details(one: Class) -> dict[str, Any]:
        return {
            "notes": [f"It {wording.size_of(one)}", one["outcome"], *_notes(one)],
            "takenFor": rivals(confusions.taken_for[one["name"]]),
            "givenTo": rivals(confusions.given_to[one["name"]]),
            "scored": one["support"],
            "recognised": bool(typical[one["name"]]),
        }

    values = _illustrated(classes, shown, details, [r for rs in mistakes.values() for r in rs])
    values["store"]["suspects"] = [_described(row) for row in suspects]
    return values | {
        "confusions": confusions,
        "needy": findings.needs_images([one for one in classes if not one["excluded"]], _NEEDY),
        "suspects": suspects,
        "doubted": doubted,
        "independent": examples.units,
        "ranks": taxonomy.ranks if taxonomy else [],
        "tested": examples.tested,
        "large": thumbnails((row["path"] for row in suspects), *_LARGE, suspects),
        "pairs": [
            {
                "label": label,
                "predicted": rival,
                "count": confusions.taken_for[label][rival],
                "support": confusions.support[label],
                "mistakes": mistakes[label, rival],
                "typical": {
                    name: unlike(typical[name], mistakes[label, rival]) for name in (label, rival)
                },
            }
            for label, rival in pairs[:_PAIRS]
        ],
    }


def unscored_sections(classes: list[Class], manifest: Iterable[Row]) -> dict[str, Any]:
    """The values of a page about the data alone."""
    examples = Examples()
    examples.read_manifest(manifest)
    for one in classes:
        one["examples"] = examples.independent[one["name"]] or one["train"]

    def details(one: Class) -> dict[str, Any]:
        why = [f"Training alone cannot score it: {one['unscored']}."] if one["unscored"] else []
        return {"notes": [f"It {wording.size_of(one)}", *why]}

    return _illustrated(classes, _some_of_each(classes, examples.any_of, set()), details, [])


def small_pictures(paths: Iterable[str]) -> dict[str, str]:
    return thumbnails(paths, _SMALL[0], _LARGE[1] // 2)


def _some_of_each(
    classes: list[Class], choose: Callable[[str, int], list[Row]], featured: set[str]
) -> dict[str, list[Row]]:
    each = max(1, min(_STRIP, _TYPICAL_PICTURES // len(classes)))
    names = (one["name"] for one in classes)
    return {name: choose(name, _STRIP if name in featured else each) for name in names}


def _illustrated(
    classes: list[Class],
    shown: dict[str, list[Row]],
    details: Callable[[Class], dict[str, Any]],
    mistakes: list[Row],
) -> dict[str, Any]:
    """`store` is what the page's script reads. It knows classes and pictures by their numbers."""
    rows = {row["path"]: row for rows in (*shown.values(), mistakes) for row in rows}
    sources = thumbnails(rows, *_SMALL, rows.values())
    places = {path: place for place, path in enumerate(sources)}
    store = {
        "pictures": [_described(rows[path]) | {"source": sources[path]} for path in sources],
        "mistakes": [places[row["path"]] for row in mistakes if row["path"] in places],
        "classes": [
            {
                "name": one["name"],
                "pictures": [places[r["path"]] for r in shown[one["name"]] if r["path"] in places],
            }
            | details(one)
            for one in classes
        ],
    }
    numbers = {one["name"]: number for number, one in enumerate(classes)}
    return {
        "classes": classes,
        "numbers": numbers,
        "store": store,
        "sources": sources,
        "places": places,
    }


def _described(row: Row) -> dict[str, Any]:
    found = {key: row[key] for key in ("path", "label", "predicted", "burst_label") if row.get(key)}
    # A model that gives no confidence has a label_confidence that only ranks.
    keys = ("confidence", "label_confidence") if row.get("confidence") else ()
    return found | {key: wording.confidence(float(row[key])) for key in keys if row.get(key)}


def _notes(one: Class) -> list[str]:
    notes = [wording.understated([one["name"]])] if one["understated"] else []
    if change := one.get("change"):
        notes.append(
            f"On the {counted(change['support'], 'image')} that compare the two fairly, the change "
            f"from the other model is {wording.points(change['change'], 0)} points."
        )
    if one["taxa"]:
        notes.append(f"It belongs to the {wording.lineage(one['taxa'])}.")
    return notes
