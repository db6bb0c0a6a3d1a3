"""The total cost of the wrong answers on held-out images, with `--costs` and without."""

import tailwise
from benchmarks.common.data import labelled
from benchmarks.common.results import save
from benchmarks.common.runs import trained

COSTS = {
    "lesions": {"mel": 10, "bcc": 5, "akiec": 5},
    "cameras": {"mountain_lion": 10, "wild_pig": 10, "bobcat": 5},
}


def main():
    rows = []
    for name, costs in COSTS.items():
        model = tailwise.load(trained(f"{name}-train", labelled(name) / "train", report=False))
        totals = [
            sum(costs.get(a["label"], 1) for a in answers if a["predicted"] != a["label"])
            for answers in (model.held_out().answers, model.held_out(costs=costs).answers)
        ]
        rows.append([name, ", ".join(f"`{label}` {c}" for label, c in costs.items()), *totals])
    save("costs", ["Data", "Costs other than 1", "Default rule", "With the costs"], rows)
