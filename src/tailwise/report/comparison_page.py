"""The page of a comparison of methods."""

from typing import Any

import tomli_w

from tailwise.report import charts, comparison_charts
from tailwise.report.markup import write_page
from tailwise.runs import run_folder
from tailwise.runs.run import Run

_OF_EACH_METHOD = ("loss", "contrastive", "sampler")


def write_comparison(
    run: Run, rows: list[dict[str, Any]], trials: list[dict[str, Any]], details: dict[str, Any]
) -> None:
    """Writes the page from the table's rows, the trials' results, and the data's diagnosis."""
    options = {name: value for name, value in run.resolved.items() if name != "lr" or value}
    shared = {name: value for name, value in options.items() if name not in _OF_EACH_METHOD}
    learnt = {trial["method"]: trial["learnt"] for trial in trials if trial.get("learnt")}
    write_page(
        run.files / run_folder.COMPARISON_PAGE,
        "comparison.html",
        rows=rows,
        config=tomli_w.dumps(shared),
        shots=options["shots"],
        data=details["data"],
        diagnosis=details["diagnosis"],
        sizes_chart=charts.rank_frequency(details["diagnosis"]["classes"], options["shots"]),
        recall_chart=comparison_charts.recall_by_group(rows),
        learnt=learnt,
        spheres={method: comparison_charts.sphere(own) for method, own in learnt.items()},
    )
