"""A model's scores at each rank, in sentences."""

from typing import Any

from tailwise.console import counted
from tailwise.report.wording import percent


def answers_by_rank(taxa: dict[str, Any]) -> str:
    sure = percent(taxa["min_confidence"], 0)
    if not taxa["answered"]:
        return f"The model is not {sure} sure of any image, at any rank."
    images = "images in the training mix" if taxa["in_training_mix"] else "the images"
    shares = (
        f"{percent(one['answered'], 0)} at the {one['rank']}"
        for one in taxa["ranks"]
        if one["answered"]
    )
    return (
        f"With the narrowest taxon that it is {sure} sure of, the model answers "
        f"{percent(taxa['answered'], 0)} of {images} ({', '.join(shares)}), and "
        f"{percent(taxa['right'])} of those answers are right."
    )


def mistakes_by_rank(mistakes: dict[str, Any]) -> str:
    within, across = mistakes["within"], mistakes["across"]
    kinds = [f"{images:,} had the right {rank}" for rank, images in within.items()]
    kinds[1:] = (kind.replace(" had ", " had only ", 1) for kind in kinds[1:])
    total = sum(within.values()) + across
    text = (
        f"Of {counted(total, 'mistake')} of class, {', '.join(kinds)}, and {across:,} had no "
        "taxon right."
        if total
        else "No image was mistaken for a rival class."
    )
    if nested := mistakes["nested"]:
        text += (
            f" For {counted(nested, 'more image')}, the label and the answer agree, but one is a "
            "wider taxon than the other. Recall counts those as missed, and this table does not."
        )
    return text
