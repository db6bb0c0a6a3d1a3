import json
import re
from functools import partial

import tailwise
from tailwise.workflows import demo


def test_the_demo_table_holds_the_figures_of_its_report(cli, tmp_path, monkeypatch):
    # Raw pixels keep this quick; `make demo` runs the default backbone.
    quick = partial(tailwise.train, backbone="pixels", image_size=8, epochs=40)
    monkeypatch.setattr(demo, "train", quick)
    status, output, errors = cli("demo", "--out", tmp_path / "run")
    assert status == 0, errors
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    shown = dict(re.findall(r"^ *(\S.*?) +([\d.]+)%", output, re.MULTILINE))
    assert shown["ProCo, calibrated"] == f"{100 * metrics['balanced_accuracy']:.1f}"
    assert shown["ProCo"] == f"{100 * metrics['as_trained']['balanced_accuracy']:.1f}"
    assert float(shown["Plain cross-entropy, calibrated"]) > 40  # chance is 10
