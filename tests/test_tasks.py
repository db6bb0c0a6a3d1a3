"""tasks.py, with a script of which outside commands succeed."""

import runpy

import pytest
from helpers import ROOT


@pytest.mark.parametrize(
    ("on_path", "answers", "found", "said"),
    [
        (True, [], True, ""),
        (False, [True], True, ""),
        (False, [False, True, True], True, "Downloading"),
        (False, [False, False], False, "could not download"),
        (False, [False, True, False], False, "system libraries"),
    ],
)
def test_a_browser_is_set_up_or_the_reason_is_given(
    on_path, answers, found, said, monkeypatch, capsys
):
    set_up_browser = runpy.run_path(str(ROOT / "tasks.py"))["set_up_browser"]
    left = iter(answers)
    monkeypatch.setitem(set_up_browser.__globals__, "succeeds", lambda *_: next(left))
    monkeypatch.setattr("shutil.which", lambda name: on_path and name == "chromium")
    assert set_up_browser() is found
    assert said in capsys.readouterr().out
    assert not [*left]
