"""A taxonomy, from train to every kind of answer."""

import shutil
import sys

import numpy as np
import pytest
from helpers import QUICK, picture, read_rows, run_process
from review_site import Site
from shortcuts import train_only

import tailwise
from tailwise.commands.review import served
from tailwise.config import DataOptions
from tailwise.labelling.project import Project
from tailwise.report.methods import methods_of
from tailwise.runs.run import Run

# The two oaks look the same.
LOOKS = {
    "Quercus_alba": "oak",
    "Quercus_robur": "oak",
    "Fagus_sylvatica": "beech",
    "Acer_mono": "m",
}
FIELDS = ("taxon", "rank", "taxon_confidence")


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("trees"), np.random.default_rng(0)
    for split, count in (("train", 30), ("test", 5)):
        for label, look in LOOKS.items():
            (folder := root / "data" / split / label).mkdir(parents=True)
            for number in range(count):
                picture(look, random).save(folder / f"{number}.png")
    tailwise.train(root / "data", root / "run", taxonomy="names", **QUICK)
    return root


def test_the_genus_is_given_where_the_species_is_unsure(trees):
    model, images = tailwise.load(trees / "run"), sorted(trees.glob("data/test/*/*"))
    oaks = [name.startswith("Quercus") for name in model.classes]
    each = zip(images, model.predict(images), model.predict_proba(images), strict=True)
    for image, answer, probabilities in each:
        label = image.parent.name
        expected = ("Quercus", "genus", probabilities[oaks].sum())
        if not label.startswith("Quercus"):
            expected = (label, "species", answer["confidence"])
        assert tuple(answer[field] for field in FIELDS) == pytest.approx(expected, abs=1e-5)
        assert answer["predicted"] in LOOKS


def test_groups_sorting_and_abstention_answer_at_the_genus(trees, tmp_path):
    more = {
        "groups": tmp_path / "groups.csv",
        "group_pattern": r"(\w+)[/\\]\d",
        "min_confidence": 0.9,
    }
    out, top = tmp_path / "out.csv", tmp_path / "sorted"
    tailwise.predict(trees / "run", trees / "data/test", out, sort_into=top, **more)
    oaks = [row for row in read_rows(out) if "Quercus" in row["path"]]
    assert {(row["predicted"], row["taxon"]) for row in oaks} == {("", "Quercus")}
    groups = {row["group"]: row["taxon"] for row in read_rows(tmp_path / "groups.csv")}
    assert groups == {name: "Quercus" if look == "oak" else name for name, look in LOOKS.items()}
    sizes = {folder.name: len([*folder.iterdir()]) for folder in top.glob("[!.]*")}
    assert sizes == {"Quercus": 10, "Fagus_sylvatica": 5, "Acer_mono": 5}


def test_the_exported_folder_answers_at_the_genus(trees, tmp_path):
    tailwise.export(trees / "run", tmp_path / "folder")
    oak, out = trees / "data/test/Quercus_alba/0.png", tmp_path / "out.csv"
    done = run_process([sys.executable, tmp_path / "folder/predict.py", oak, "--out", out])
    assert done.returncode == 0, done.stderr
    assert read_rows(out)[0]["taxon"] == "Quercus"


def test_the_report_scores_each_rank_and_sorts_the_mistakes(trees):
    run = Run(trees / "run")
    wrong = sum(row["label"] != row["predicted"] for row in run.rows("predictions.csv"))
    taxa = run.metrics["taxa"]
    species, genus = taxa["ranks"]
    assert species["recall"] == pytest.approx(1 - wrong / 20)
    assert (genus["recall"], genus["answered"], taxa["right"]) == pytest.approx((1, 0.5, 1))
    assert taxa["mistakes"] == {"within": {"genus": wrong}, "across": 0, "nested": 0}
    assert f"{wrong} had the right genus" in (trees / "run/report.html").read_text("utf-8")
    assert "narrowest taxon" in methods_of(run).paragraph


def test_the_review_page_names_the_genus(trees, tmp_path):
    site = Site.__new__(Site)
    run = shutil.copytree(trees / "run", tmp_path / "run")
    with served(Project.open(run, None, DataOptions()), None, 0, "cpu") as (site.link, _):
        oaks = site.items("members", name="Quercus_alba")
        taxa = [site.ask("about", id=o["id"], guesses=o["guesses"])["taxon"] for o in oaks[:5]]
        assert {one["taxon"] for one in taxa if one} == {"Quercus"}
        assert "the genus Quercus" in site.ask("explain", id=oaks[0]["id"])["summary"][0]


def test_a_faulty_table_stops_training_and_a_good_one_is_kept(trees, tmp_path, cli):
    table, run = tmp_path / "taxa.csv", tmp_path / "run"
    table.write_text("class,tribe\nQuercus_alba,a\nQuercus_robur,a\nFagus_sylvatica,b\n")
    status, _, error = cli(
        "train", trees / "data", "--no-report", "--out", run, "--taxonomy", table
    )
    assert (status, "no row for 'Acer_mono'" in error) == (2, True)
    table.write_text(table.read_text() + "Acer_mono,\n")
    for given, ranks in (({"taxonomy": table}, 2), ({}, 2), ({"taxonomy": "none"}, 0)):
        taxa = train_only(trees / "data", run, overwrite=True, **given, **QUICK)["taxa"]
        assert len(taxa["ranks"] if taxa else ()) == ranks
