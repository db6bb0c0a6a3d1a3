import json
import re
import shlex
from functools import partial
from pathlib import Path

from helpers import read_rows

import tailwise
from tailwise.commands import demo


def test_the_demos_tables_hold_the_figures_of_its_pages(cli, tmp_path, monkeypatch):
    # Raw pixels keep this quick; `make demo` runs the default backbone.
    quick = partial(tailwise.train, backbone="pixels", image_size=8, epochs=10)
    monkeypatch.setattr(demo, "train", quick)
    brief = partial(tailwise.compare, image_size=8, epochs=2, seeds=1)
    monkeypatch.setattr(demo, "compare", brief)
    status, output, errors = cli("demo", "--out", tmp_path / "run")
    assert status == 0, errors
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    shown = dict(re.findall(r"^ *(\S.*?) +([\d.]+)%", output, re.MULTILINE))
    assert shown["The default, calibrated"] == f"{100 * metrics['balanced_accuracy']:.1f}"
    assert shown["The default"] == f"{100 * metrics['as_trained']['balanced_accuracy']:.1f}"
    assert "Plain cross-entropy, calibrated" in shown

    rows = read_rows(tmp_path / "run/from-scratch/comparison.csv")
    assert {row["method"] for row in rows} == {"cross-entropy", "logit-adjusted", "supcon", "proco"}
    page = (tmp_path / "run/from-scratch/comparison.html").read_text()
    for row in rows:
        assert float(row["calibrated_accuracy"]) > 0.3  # chance is 0.1
        rare = f"{100 * float(row['few']):.1f}±{100 * float(row['few_margin']):.1f}"
        assert re.search(rf"^ *{row['method']} .* {rare} ", output, re.MULTILINE)
        assert rare in page
    assert page.count("The template of") == 4 * 10

    *start, run, pool = shlex.split(output.splitlines()[-1])
    assert (start, run) == (["tailwise", "review"], str(tmp_path / "run"))
    unlabelled = {file.read_bytes() for file in Path(pool).iterdir()}
    sample = {Path(row["path"]).read_bytes() for row in read_rows(tmp_path / "run/manifest.csv")}
    assert len(unlabelled) > 200
    assert not unlabelled & sample
