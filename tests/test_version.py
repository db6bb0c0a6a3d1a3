"""The version rises with each release: runs record it, and the cache is keyed on it."""

import re

from helpers import FIXTURES, ROOT

import tailwise
from tailwise.data.cache.memo import Memo
from tailwise.model.model_file import FORMAT_VERSION
from tailwise.runs.run import Run


def numbers(version):
    return tuple(map(int, version.split(".")))


def test_the_changelog_is_headed_by_this_version_and_then_by_lower_ones():
    text = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    versions = re.findall(r"^## (\S+)", text, re.MULTILINE)
    assert versions[0] == tailwise.__version__
    assert versions == sorted(set(versions), key=numbers, reverse=True)


def test_it_is_above_every_version_that_wrote_an_earlier_format():
    runs = [Run(FIXTURES / f"format-{number}/run") for number in range(1, FORMAT_VERSION)]
    assert numbers(tailwise.__version__) > max(numbers(run.details["tailwise"]) for run in runs)


def test_another_version_learns_a_files_facts_again(tmp_path, monkeypatch):
    file = str(tmp_path / "1.png")
    Memo("test").remember([(file, "stamp", 7)])
    assert Memo("test").recall({file: "stamp"}) == {file: 7}
    monkeypatch.setattr(tailwise, "__version__", "99.0.0")
    assert Memo("test").recall({file: "stamp"}) == {}
