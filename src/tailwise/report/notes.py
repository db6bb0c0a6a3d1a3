"""What a run did with its data, in sentences. An older run's metrics lack these fields."""

from typing import Any

from tailwise.console import counted, some_of
from tailwise.report.pooling_notes import pooling_tried, thorough_tried
from tailwise.report.wording import percent, span

_A_POINT = 0.01
_NOTICEABLE, _MANY_LEAKS = 0.005, 0.01  # a fall in the score; a share of the scored images


def bursts_found(metrics: dict[str, Any]) -> str | None:
    if not (found := metrics.get("bursts")) or not found["bursts"]:
        return None
    return (
        f"Found {counted(found['bursts'], 'burst')} of near-identical images, holding "
        f"{counted(found['images'], 'image')}. No split that tailwise makes divides a burst, and "
        "the intervals do not take its frames for separate evidence."
    )


def second_score(metrics: dict[str, Any]) -> str | None:
    if not (found := (metrics.get("bursts") or {}).get("look_alikes")):
        return None
    if (other := found["balanced_accuracy_if_separate"]) - metrics["balanced_accuracy"] < _A_POINT:
        return None
    return (
        f"This is the cautious score. {found['images']:,} images may show the same subject as "
        "another, so each was held out together with its look-alikes. If they are all separate "
        f"subjects, the score is about {percent(other, 0)}."
    )


def leak_warning(metrics: dict[str, Any]) -> str | None:
    if not (found := metrics.get("bursts")) or not found["leaks"]:
        return None
    text = (
        f"Your held-out images include {found['leaks']:,} with a near-copy among the training "
        "images, which can flatter the model."
    )
    clean = found.get("without_leaks")
    if not clean or clean["balanced_accuracy"] is None:
        return text
    rare = "" if clean["few"] is None else f", and {percent(clean['few'])} on rare classes"
    return (
        f"{text} On the other {counted(clean['images'], 'image')}, it scores "
        f"{percent(clean['balanced_accuracy'])} over all classes{rare}."
    )


def leaks_matter(metrics: dict[str, Any]) -> bool:
    """A stray look-alike that leaves the score where it was is worth a mention, not an alarm."""
    found = metrics["bursts"]
    clean = (found.get("without_leaks") or {}).get("balanced_accuracy")
    flattered = clean is not None and metrics["balanced_accuracy"] - clean >= _NOTICEABLE
    return bool(flattered or found["leaks"] > _MANY_LEAKS * metrics["images"])


def extra_data(metrics: dict[str, Any]) -> list[str]:
    """What tuning, learnt pooling, a labels file and unlabelled images did."""
    tellers = {
        "frozen": _frozen,
        "pooling": pooling_tried,
        "thorough": thorough_tried,
        "labels": _labels_file,
        "unlabelled": _unlabelled,
    }
    return [tell(metrics[key]) for key, tell in tellers.items() if metrics.get(key)]


def _frozen(found: dict[str, Any]) -> str:
    clear = abs(found["gain"]) > 2 * found["standard_error"]
    verdict = "better" if found["gain"] > 0 else "worse"
    return (
        f"On the same images, frozen mode scored {percent(found['balanced_accuracy'])}. Tuning the "
        f"backbone {f'did clearly {verdict}' if clear else 'made no clear difference'}."
    )


def _labels_file(did: dict[str, Any]) -> str:
    deeds = [
        f"{key.replace('_', ' ')} {counted(did[key], 'image')}"
        for key in ("added", "relabelled", "left_out", "confirmed")
        if did[key]
    ]
    listed = " and ".join(filter(None, [", ".join(deeds[:-1]), *deeds[-1:]]))
    sentences = {
        f"The labels file {listed or 'changed nothing'}.": True,
        f"New classes: {some_of(did['new_classes'])}.": did["new_classes"],
        "Added images were chosen, so they are no fair sample: they train the model, but are "
        "scored only where their class is new.": did["added"],
        f"It changed {counted(did['test_changed'], 'test image')}, so these scores cannot be "
        "compared with earlier ones.": did["test_changed"],
        f"{did['unusable']:,} of its rows could not be used.": did["unusable"],
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _unlabelled(pool: dict[str, Any]) -> str:
    if not pool["checked_on"]:
        return "The unlabelled images were not used: no labelled image could be held out to check."
    images, before, after = (
        counted(pool["images"], "unlabelled image"),
        pool["without"],
        pool["with"],
    )
    if pool["kept"]:
        return (
            f"The model also learnt from {pool['used']:,} of the {images}, which took the held-out "
            f"score from {percent(before)} to {percent(after)}. None of them is scored."
        )
    return (
        f"Learning from the {images} did not clearly help (a held-out score of {percent(after)}, "
        f"against {percent(before)} without), so the model uses only the labelled ones."
    )


def per_group(metrics: dict[str, Any]) -> str | None:
    if not (found := metrics.get("per_group")) or not found["groups"]:
        return None
    text = (
        f"With one answer for each {found['by']} or lone image, {found['groups']:,} in all, the "
        f"score over all classes is {percent(found['balanced_accuracy'])} (likely "
        f"{span(found['interval'], 0)}), against {percent(found['image_by_image'])} image by "
        "image. `tailwise predict --groups` gives such answers."
    )
    mixed = f" This leaves out {counted(found['mixed'], found['by'])} with several classes."
    return text + mixed * bool(found["mixed"])
