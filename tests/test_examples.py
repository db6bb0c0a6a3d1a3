import re
import runpy
import sys

import pytest
from helpers import ROOT, run_process

pytestmark = pytest.mark.charts


@pytest.fixture
def numbers_printed(tmp_path, monkeypatch, capsys):
    def run(name, pattern):
        monkeypatch.chdir(tmp_path)
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        return [float(number) for number in re.findall(pattern, capsys.readouterr().out)]

    return run


def test_own_loop_alone_and_with_global_statistics(numbers_printed):
    accuracy, images = numbers_printed("own_loop", r"[\d.]+\d")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    done = run_process(
        [sys.executable, *launcher, "--nproc-per-node", 2, ROOT / "examples/own_loop.py"]
    )
    shared = [int(count) for count in re.findall(r"of (\d+) images", done.stdout)]
    assert accuracy > 0.75
    assert shared == [images + images % 2] * 2


def test_decision_regions(numbers_printed, tmp_path):
    hinge, softmax, adjusted = numbers_printed("decision_regions", r"finds (\d+)")
    assert adjusted > max(hinge, softmax)
    assert (tmp_path / "decision_regions.png").exists()


def test_sphere(numbers_printed):
    assert numbers_printed("sphere", r"fitted (\S+)") == pytest.approx([0, 3, 20, 200], 0.1, 0.3)


def test_infinite_pairs(numbers_printed):
    gaps = numbers_printed("infinite_pairs", r": (\S+)")
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < gaps[0] / 10
