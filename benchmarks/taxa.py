"""Answers at the genus or the family, on leaves. Its families are model-labelled."""

import numpy as np

import tailwise
from benchmarks.common.data import data
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, trained
from tailwise.data.tables.spreadsheet import read_csv, write_csv
from tailwise.data.taxonomy.taxonomy_table import read_taxonomy


def main():
    rows = [
        row | {"path": str(data("leaves") / row["path"])}
        for row in read_csv(data("leaves") / "truth.csv")
    ]
    ranks = {row["label"]: row | {"class": row["label"]} for row in rows}
    RUNS.mkdir(parents=True, exist_ok=True)
    write_csv(taxonomy := RUNS / "leaf-taxa.csv", ["class", "genus", "family"], ranks.values())
    new = set(np.random.default_rng(0).permutation(sorted(ranks))[: len(ranks) // 5])
    known = (row for row in rows if row["label"] not in new)
    write_csv(fewer := RUNS / "fewer-leaves.csv", ["path", "label", "split"], known)

    whole = tailwise.load(trained("leaves", data("leaves")))
    partial = tailwise.load(trained("fewer-leaves", fewer))
    for predictor in (whole, partial):  # a taxonomy changes nothing that is learnt
        predictor.model.taxonomy = read_taxonomy(taxonomy, "", predictor.classes)
    tested, unseen = (
        [r for r in rows if r["split"] == "test"],
        [r for r in rows if r["label"] in new],
    )
    table = [
        ["Known", "taxon", *_outcomes(whole, tested, "taxon")],
        *(
            [
                "Left out",
                field + ", --abstain" * abstain,
                *_outcomes(partial, unseen, field, abstain),
            ]
            for field in ("predicted", "taxon")
            for abstain in (False, True)
        ),
    ]
    header = ["Species", "Answer", "Images", "Right species", "Right genus or family"]
    save("taxa", [*header, "No answer", "Wrong"], table)


def _outcomes(model, rows, field, abstain=False):
    answers = [one[field] for one in model.predict([row["path"] for row in rows], abstain=abstain)]
    kinds = [
        {None: 2, row["family"]: 1, row["genus"]: 1, row["label"]: 0}.get(answer, 3)
        for row, answer in zip(rows, answers, strict=True)
    ]
    return len(rows), *map(percent, np.bincount(kinds, minlength=4) / len(rows))
