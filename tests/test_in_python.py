"""What a notebook or a program sees of the commands."""

import importlib
import inspect
import json
import pickle
import runpy

import nbformat
import pytest
from helpers import QUICK, ROOT, read_rows, write_folder
from nbclient import NotebookClient

import tailwise
from tailwise import TailwiseError


def test_the_command_line_works_beside_pydantic(cli, data, run, tmp_path):
    importlib.import_module("pydantic")
    out = tmp_path / "rows.csv"
    assert cli("inspect", data, "--json")[0] == 0
    assert cli("predict", run, data / "test", "--out", out, "--labels", "none")[0] == 0
    assert cli("predict", run, data / "test", "--out", out, "--only", "ant", "bee")[0] == 0
    assert {row["predicted"] for row in read_rows(out)} == {"ant", "bee"}
    assert "no method" in cli("compare", data, "--out", tmp_path / "c", "--methods", "magic")[2]
    assert "--lr must be" in cli("train", data, "--out", tmp_path / "t", "--lr", "0")[2]


def test_train_gives_its_metrics_its_model_and_a_short_display(tmp_path):
    data = write_folder(tmp_path / "data", {"ant": 20, "<b>": 6}, noise=200)
    result = tailwise.train(data, tmp_path / "run", report=False, **QUICK)
    assert json.loads(json.dumps(result)) == json.loads(
        (result.folder / "metrics.json").read_text()
    )
    assert result.model.classes == ["<b>", "ant"]
    recalls = {name: own["recall"] for name, own in result["per_class"].items()}
    assert result.weakest(1)[0]["recall"] == min(recalls.values())
    assert (
        result.to_pandas()["recall"].tolist()
        == [*result.to_polars()["recall"]]
        == [*recalls.values()]
    )
    assert f"{result['balanced_accuracy']:.1%}" in str(result)
    assert len(str(result).splitlines()) < 10
    assert "&lt;b&gt;" in result._repr_html_()

    copied = pickle.loads(pickle.dumps(result))
    tailwise.train(data, tmp_path / "run", report=False, overwrite=True, seed=1, **QUICK)
    for stale in (lambda: copied.model, result.model.held_out):
        with pytest.raises(TailwiseError, match="no longer holds"):
            stale()


def test_predict_without_out_returns_the_tables_rows(data, run, tmp_path):
    rows = tailwise.predict(run, data / "test", coverage=0.5)
    summary = tailwise.predict(run, data / "test", tmp_path / "a.jsonl", coverage=0.5)
    assert rows == [*map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())]
    assert rows.summary == summary
    assert rows.to_pandas().shape == rows.to_polars().shape == (40, len(rows[0]))
    assert str(rows).endswith("and 30 more")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"abstain": "no"}, "^abstain must be True or False"),
        ({"overwrite": "no"}, "^overwrite must be True or False"),
        ({"min_confidense": 0.9}, "Did you mean 'min_confidence'"),
        ({"min_confidence": 9}, "^min_confidence must be from 0 to 1"),
        ({"utc_offset": 1}, 'Add format="camtrap-dp"'),
        ({"only": ["--seed"]}, "^only names '--seed'"),
        ({"coverage": 0.9, "labels": "a--seed.csv"}, r'^labels a--seed\.csv.* labels="none"'),
    ],
)
def test_an_error_names_the_keyword(data, run, keywords, message):
    with pytest.raises(TailwiseError, match=message):
        tailwise.predict(run, data / "test", **keywords)


def test_help_and_type_checkers_list_the_options():
    assert inspect.signature(tailwise.train).parameters["image_size"].default == 224
    assert "max_missed: Mark background" in tailwise.Predictor.predict.__doc__
    script = runpy.run_path(str(ROOT / "docs/write_keywords.py"))
    assert script["source"]() == script["MODULE"].read_text(), "run python docs/write_reference.py"


def test_review_returns_at_once_in_a_notebook(run, tmp_path):
    start = f"page = tailwise.review({str(run)!r}, labels='labels.csv', port=0, browser=False)"
    cells = [
        f"import tailwise\n{start}\npage",
        f"earlier = page\n{start}\nassert not earlier.running",
        "import http.client, urllib.parse\n"
        "link = urllib.parse.urlsplit(page.link)\n"
        "def status():\n"
        "    (web := http.client.HTTPConnection(link.netloc)).request('GET', f'/?{link.query}')\n"
        "    return web.getresponse().status\n"
        "assert status() < 400",
        "import pytest\nassert page.stop()['images'] == 0\npytest.raises(OSError, status)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    assert "Open the review page" in notebook.cells[0].outputs[-1].data["text/html"]
