import http.client
import json
import re
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from helpers import ROOT, run_process
from nbclient import NotebookClient

import tailwise
from tailwise.config import Options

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


def test_the_inspection_notebook(hub, tmp_path):
    hub(Options.backbone)
    shutil.copy(ROOT / "examples/made_up_tiles.py", tmp_path)
    notebook = nbformat.read(ROOT / "examples/inspection_line.ipynb", 4)
    NotebookClient(notebook, timeout=900).execute(cwd=tmp_path)
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert len(re.findall(r"\d+ wrong, costing \d+", shown)) == 2
    assert all(text in shown for text in ("Balanced accuracy", "Before: False", "they are darker"))


def test_the_server_gives_many_threads_their_own_answers(run, data):
    files = sorted(data.glob("test/*/*"))
    model = tailwise.load(run)
    expected = [(200, model.predict(file)[0] | {"path": None}) for file in files]
    command = [sys.executable, ROOT / "examples/serve.py", run, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:

        def ask(body):
            web = http.client.HTTPConnection(address, timeout=60)
            web.request(*("POST", "/predict", body) if body else ("GET", "/drift"))
            return (reply := web.getresponse()).status, json.load(reply)

        try:
            address = server.stdout.readline().strip().removeprefix("http://")
            with ThreadPoolExecutor(8) as pool:
                assert [*pool.map(ask, (file.read_bytes() for file in files))] == expected
            assert ask(b"no image")[0] == ask(files[0].read_bytes()[:80])[0] == 400
            assert ask(None)[1]["found"] is False
        finally:
            server.terminate()


def test_mypy_accepts_the_notebook_and_the_server_with_no_any(tmp_path):
    cells = nbformat.read(ROOT / "examples/inspection_line.ipynb", 4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    mistakes = 'tailwise.train(photos, "run", epoch=3)\nmodel.predict(frames, abstain="no")\n'
    (tmp_path / "notebook.py").write_text(f"{code}\n{mistakes}")
    for name in ("serve.py", "made_up_tiles.py"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = {ROOT / 'src'}\n"
        "[mypy-notebook,serve]\ndisallow_any_expr = True\n"
        # Reading these takes minutes, and the examples never touch them.
        "[mypy-torch.*,transformers.*,timm.*,tailwise.learning.*]\nfollow_imports = skip\n"
    )
    found = run_process([sys.executable, "-m", "mypy", "notebook.py", "serve.py"], cwd=tmp_path)
    # NumPy's own arrays have a shape of Any.
    errors = [
        line for line in found.stdout.splitlines() if "error:" in line and "ndarray" not in line
    ]
    assert len(errors) == 2, found.stdout
    assert '"epoch"' in errors[0]
    assert '"abstain"' in errors[1]
