import re

import pytest
from helpers import QUICK, write_folder

import tailwise
from tailwise.report.trade_off import trade_off

pytestmark = pytest.mark.charts


def test_the_report_shows_what_each_limit_does_or_that_it_cannot_be_promised(tmp_path, run):
    data = write_folder(tmp_path / "tiles", {"good": 80, "crack": 30}, noise=170)
    model = tailwise.train(data, tmp_path / "run", find_bursts=False, **QUICK).model
    page = (tmp_path / "run/report.html").read_text()
    assert re.findall(r"Cannot be promised: it takes (\d+) .* and (\d+)", page) == [
        ("99", "30"),
        ("49", "30"),
    ]
    assert "Background passed on to a person" in page
    for rule, point in trade_off(model.model)["rules"][2:]:
        answers = model.held_out(max_missed=rule.max_missed).answers
        missed = sum(a["discard"] for a in answers if a["label"] == "crack")
        assert point.missed["images"] == missed <= 30 * rule.max_missed
        assert point.passed_on["images"] == sum(
            not a["discard"] for a in answers if a["label"] == "good"
        )
    assert 'id="trade-off"' not in (run / "report.html").read_text()
