"""What a run tried beside the backbone's own summary of an image, and what it kept."""

from typing import Any

from tailwise.console import listed
from tailwise.report.wording import percent


def pooling_tried(found: dict[str, Any]) -> str:
    *pooled, whole = found["tried"]
    scores = ", ".join(map(_score, pooled))
    text = (
        "The run tried learning where to look in each image. On held-out images, that scored "
        f"{scores}, against {percent(whole['balanced_accuracy'])} from the image as a whole."
    )
    kept = [one for one in found["tried"] if one["share"]]
    if kept == [whole]:
        blend = f" (a blend scored {percent(found['blend'])})" if found["blend"] else ""
        return f"{text} Nothing was clearly better{blend}, so the model reads the image as a whole."
    if len(kept) == 1:
        return f"{text} The model uses {_name(kept[0])} alone."
    blended = listed([f"{_name(one)} ({percent(one['share'], 0)})" for one in kept])
    return f"{text} The model blends {blended}, which together scored {percent(found['blend'])}."


def thorough_tried(found: dict[str, Any]) -> str:
    """Say what each part of `--thorough` gained on held-out images, and what it costs."""
    kept, dropped = (
        [_part(one) for one in found["tried"] if one["kept"] == wanted] for wanted in (True, False)
    )
    rest = f" No clear gain came from {listed(dropped)}." if dropped else ""
    if not kept:
        return f"--thorough kept nothing, so the model is as quick as the default.{rest}"
    return (
        f"--thorough kept {listed(kept)}. On held-out images, that took the score from "
        f"{percent(found['without'])} to {percent(found['with'])}. They run only where the default "
        f"model is unsure, which is on {percent(found['unsure'], 0)} of images like yours.{rest}"
    )


def _part(one: dict[str, Any]) -> str:
    cost = f", {one['cost']} times the default backbone's time" if one["cost"] else ""
    return f"{one['part']} ({100 * one['gain']:+.1f} points{cost})"


def _score(one: dict[str, Any]) -> str:
    text = f"{percent(one['balanced_accuracy'])} from {_name(one)}"
    if (head := one.get("head_on_those_folds")) is None:
        return text
    return f"{text} (dropped after {one['folds']} folds, where the whole image had {percent(head)})"


def _name(one: dict[str, Any]) -> str:
    if one.get("view") == "subject":
        return "a closer look at the subject"
    return f"block {one['block']}" if one["block"] else "the whole image"
