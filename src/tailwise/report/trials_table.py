"""What a run tried beside its plain classifier, what each gained, and what it kept."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tailwise.console import counted
from tailwise.report.wording import percent, points

WHOLE = "the image as a whole"
_A_POINT = 0.01


class Trial(NamedTuple):
    what: str
    against: str
    gain: float | None  # in balanced accuracy, on the same held-out images
    outcome: str

    def sentence(self) -> str:
        gain = "" if self.gain is None else f" {points(self.gain)} points against {self.against};"
        return f"{self.what}:{gain} {self.outcome}."


def trials(metrics: dict[str, Any]) -> list[Trial]:
    """Return every row of the report's table. An older run's metrics lack some of the fields."""
    members = _members(metrics["pooling"]) if metrics.get("pooling") else ()
    parts = _parts(metrics["thorough"]) if metrics.get("thorough") else ()
    return [*members, *parts, *asked_for(metrics), *_correction(metrics)]


def asked_for(metrics: dict[str, Any]) -> list[Trial]:
    """Return the trials that an option asked for, whose outcome the user is waiting to hear."""
    tellers = {"frozen": _tuning, "thorough": _thorough, "unlabelled": _unlabelled}
    return [tell(metrics[key]) for key, tell in tellers.items() if metrics.get(key)]


def chosen_on_scored_images(metrics: dict[str, Any]) -> bool:
    """Say whether the images that give the score also chose what the model is made of."""
    chose = metrics.get("pooling") or metrics.get("thorough") or metrics.get("unlabelled")
    on = (metrics.get("pooling") or {}).get("on", metrics["evaluated_on"])
    return bool(chose) and on == metrics["evaluated_on"] != "test"


def member_name(one: dict[str, Any]) -> str:
    if one.get("view") == "subject":
        return "a closer look at the subject"
    return f"learning where to look, in block {one['block']}" if one["block"] else WHOLE


def _members(found: dict[str, Any]) -> Iterator[Trial]:
    def outcome(one: dict[str, Any]) -> str:
        if one["share"]:
            return f"{percent(one['share'], 0)} of the model"
        return "dropped early" if "head_on_those_folds" in one else "not kept"

    *others, whole = found["tried"]
    yield Trial(WHOLE.capitalize(), "", None, outcome(whole))
    for one in others:
        base = one.get("head_on_those_folds", whole["balanced_accuracy"])
        name = member_name(one).capitalize()
        yield Trial(name, WHOLE, one["balanced_accuracy"] - base, outcome(one))
    kept = [one for one in found["tried"] if one["share"]]
    if found["blend"] and (kept == [whole] or len(kept) > 1):
        verdict = "no clear gain, so not kept" if kept == [whole] else "kept"
        yield Trial("A blend", WHOLE, found["blend"] - whole["balanced_accuracy"], verdict)


def _parts(found: dict[str, Any]) -> Iterator[Trial]:
    for one in found["tried"]:
        cost = f", at {one['cost']} times the default backbone's time" if one["cost"] else ""
        outcome = f"kept{cost}" if one["kept"] else "no clear gain, so not kept"
        yield Trial(f"Adding {one['part']}", "the model without it", one["gain"], outcome)


def _thorough(found: dict[str, Any]) -> Trial:
    if not any(one["kept"] for one in found["tried"]):
        return Trial("--thorough", "", None, "no clear gain, so the model is the default one")
    unsure = f"runs on the {percent(found['unsure'], 0)} of images that the default is unsure of"
    return Trial("--thorough", "the default model", found["with"] - found["without"], unsure)


def _tuning(found: dict[str, Any]) -> Trial:
    outcome = "no clear difference"
    if abs(found["gain"]) > 2 * found["standard_error"]:
        outcome = "clearly better" if found["gain"] > 0 else "clearly worse"
    return Trial("Tuning the backbone", "frozen mode", found["gain"], outcome)


def _unlabelled(pool: dict[str, Any]) -> Trial:
    what = f"Learning from {counted(pool['images'], 'unlabelled image')}"
    if not pool["checked_on"]:
        return Trial(what, "", None, "not used, since no labelled image could be held out to check")
    outcome = f"{pool['used']:,} were used" if pool["kept"] else "no clear gain, so not kept"
    return Trial(what, "the labelled ones alone", pool["with"] - pool["without"], outcome)


def _correction(metrics: dict[str, Any]) -> Iterator[Trial]:
    if metrics["images"] and not metrics["abstain"]:
        gain = metrics["balanced_accuracy"] - metrics["as_trained"]["balanced_accuracy"]
        if abs(gain) > _A_POINT:
            yield Trial("Correcting for class sizes", "the raw scores", gain, "kept")
