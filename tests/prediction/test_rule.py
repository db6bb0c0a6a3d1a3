"""`--costs` and `--max-missed` mean the same wherever a model runs."""

import json
import sys

import numpy as np
import pytest
from helpers import QUICK, read_rows, run_process, write_folder
from PIL import Image

import tailwise
from tailwise import TailwiseError
from tailwise.model.background import background_among
from tailwise.model.runtime import open_session

COSTS = {"crack": 40, "stain": 6}
RULE = {"costs": COSTS, "max_missed": 0.1}
LOOK = {"side": 8, "noise": 170}


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    root = tmp_path_factory.mktemp("line")
    write_folder(root / "tiles", {"good": 200, "stain": 50, "crack": 20}, **LOOK)
    write_folder(root / "new", {"good": 150, "stain": 40, "crack": 15}, seed=1, **LOOK)
    (root / "costs.csv").write_text("Class;Cost\ncrack;40 €\nstain;6,0\n", "utf-8")
    (root / "none.csv").write_text("class,cost\n")
    tailwise.train(root / "tiles", root / "run", report=False, **QUICK)
    return root


def decisions(rows):
    return [(row["predicted"], row["discard"] in (True, "true")) for row in rows]


@pytest.mark.parametrize("prior", [None, "balanced", "estimate"])
def test_the_answer_has_the_least_expected_cost_and_keeps_its_probability(line, prior):
    model = tailwise.load(line / "run", prior=prior)
    chances = model.predict_proba(line / "new")
    losses = np.array([COSTS.get(name, 1) for name in model.classes])[:, None] * (1 - np.eye(3))
    best = (chances @ losses).argmin(1)
    rows = model.predict(line / "new", costs=COSTS)
    assert [row["predicted"] for row in rows] == [model.classes[number] for number in best]
    assert [row["confidence"] for row in rows] == pytest.approx(chances[range(205), best], 1e-3)
    assert (best != chances.argmax(1)).any()


def test_every_way_of_running_decides_alike(line, cli, tmp_path):
    run, new, files = line / "run", line / "new", sorted(line.glob("new/*/*"))
    flags = ["--costs", line / "costs.csv", "--max-missed", 0.1]
    expected = decisions(tailwise.predict(run, files, **RULE))
    assert 20 < sum(discard for _, discard in expected) < 200
    model = tailwise.load(run, **RULE)
    pixels = np.stack([np.asarray(Image.open(file)) for file in files])
    assert decisions(model.predict(files)) == decisions(model.predict(pixels)) == expected

    assert cli("export", run, "--out", tmp_path / "folder", *flags)[0] == 0
    session = open_session(tmp_path / "folder/model.onnx", one_image=False)
    shares, marks = session.run(["probabilities", "discard"], {"images": pixels})
    assert [*zip(np.array(model.classes)[shares.argmax(1)], marks, strict=True)] == expected
    done = run_process(
        [sys.executable, tmp_path / "folder/predict.py", *files, "--out", tmp_path / "a.csv"]
    )
    assert decisions(read_rows(tmp_path / "a.csv")) == expected, done.stderr

    scores = json.loads(cli("evaluate", run, new, "--json", "--out", tmp_path / "e", *flags)[1])
    scored = sorted(read_rows(tmp_path / "e/predictions.csv"), key=lambda row: row["path"])
    assert decisions(scored) == expected
    pairs = [(file.parent.name, *answer) for file, answer in zip(files, expected, strict=True)]
    assert scores["costs"]["total"] == sum(COSTS.get(y, 1) for y, given, _ in pairs if y != given)
    assert scores["discard"]["missed"]["images"] == sum(y != "good" and d for y, _, d in pairs)
    assert scores["discard"]["passed_on"]["images"] == sum(
        y == "good" and not d for y, _, d in pairs
    )
    said = " ".join(cli("evaluate", run, new, *flags)[1].split())
    assert f"cost {scores['costs']['total']:,g} in all" in said


def test_held_out_probabilities_are_whole_and_costs_lower_their_cost(line):
    model, table = tailwise.load(line / "run"), read_rows(line / "run/held_out.csv")
    held = model.held_out()
    frame = held.to_pandas()
    assert frame["predicted"].tolist() == [row["predicted"] for row in table]
    own = [frame[f"p_{row['label']}"][number] for number, row in enumerate(table)]
    assert own == pytest.approx([float(row["label_confidence"]) for row in table], 1e-4)
    assert held.to_polars().columns == [*frame.columns]
    plain, priced = (
        sum(COSTS.get(a["label"], 1) for a in some.answers if a["predicted"] != a["label"])
        for some in (held, model.held_out(costs=COSTS))
    )
    assert priced < plain


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"crak": 3}, "costs names 'crak'"),
        ({"crack": -1}, "'crack' must be 0 or more"),
        ({"crack": "high"}, "'crack' must be 0 or more"),
        (dict.fromkeys(["crack", "good", "stain"], 0), "all 0"),
        ("none.csv", "no rows"),
        ("nowhere.csv", "nowhere.csv is no file"),
    ],
)
def test_costs_that_cannot_be_used_are_refused_on_loading(line, costs, message, monkeypatch):
    monkeypatch.chdir(line)
    with pytest.raises(TailwiseError, match=message):
        tailwise.load(line / "run", costs=costs)


@pytest.mark.parametrize("name", ["good", "OK", "Normal", "healthy", "no defect", "no_defect"])
def test_a_line_has_its_own_names_for_background(name):
    assert background_among(["crack", name]) == name
    assert background_among(["empty", name]) == "empty"
