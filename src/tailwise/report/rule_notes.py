"""Sentences on what `--costs` and `--max-missed` did to scored images."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tailwise.report.wording import percent, span

if TYPE_CHECKING:  # or --help would wait for SciPy
    from tailwise.answers.scoring.rule_scores import Share


def rule_notes(metrics: dict[str, Any]) -> Iterator[str]:
    if costs := metrics.get("costs"):
        yield (
            f"The wrong answers cost {costs['total']:,g} in all, against "
            f"{costs['total_without_costs']:,g} if chosen without the costs. In the class mix that "
            f"the rule expects, that is {costs['per_image']:.3g} an image, against "
            f"{costs['per_image_without_costs']:.3g}."
        )
        if costs["total"] > costs["total_without_costs"]:
            yield "If your images come in another mix than that, give it as --prior."
    if discard := metrics.get("discard"):
        yield (
            f"At --max-missed {discard['max_missed']}, images with a subject that are discarded: "
            f"{_share(discard['missed'])}. Background that is passed on to a person: "
            f"{_share(discard['passed_on'])}."
        )


def _share(share: "Share") -> str:
    if not share["of"]:
        return "none to judge by"
    likely = f"{percent(share['images'] / share['of'])}, likely {span(share['interval'], 0)}"
    return f"{share['images']:,} of {share['of']:,} ({likely})"
