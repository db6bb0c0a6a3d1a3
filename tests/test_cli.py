import json
import os
import subprocess
import sys

import pytest
from helpers import QUICK, flags, write_folder


def test_help_and_inspect_load_no_torch_and_redirected_json_is_utf_8(tmp_path):
    write_folder(tmp_path, {"é🦊": 2, "ソ": 2})  # in cp932, the second holds a backslash
    commands = [["--help"], ["train", "--help"], ["inspect", str(tmp_path), "--json"]]
    script = f"import sys, tailwise.cli as c; [*map(c.main, {commands!a})]; "
    done = subprocess.run(
        [sys.executable, "-c", script + "sys.exit('torch' in sys.modules)"],
        env=os.environ | {"PYTHONIOENCODING": "cp932"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    printed = done.stdout[done.stdout.index(b"\n{") :].decode("utf-8")
    assert set(json.loads(printed)["classes"]) == {"é🦊", "ソ"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing --out OUT", "does not exist. Give"),
        ("train DATA --out OUT --backbone no-such-net", "Unknown backbone"),
        ("train DATA --out OUT --backbone ./no-folder", "config.json"),
        ("train DATA --out OUT --loss nope", "Choose from"),
        ("train DATA --out OUT --device tpu", "not available"),
        ("train DATA --out OUT --recipe nope", "cifar-lt"),
        ("train DATA --out DATA/run", "write into the input"),
        ("train DATA --out RUN", "--overwrite"),
        ("inspect DATA --out RUN", "not from inspect"),
        ("evaluate OUT DATA", "no model"),
        ("evaluate RUN/metrics.json DATA", "not a tailwise model"),
        ("evaluate RUN DATA --only ant yak", "'yak'"),
        ("evaluate RUN DATA --prior uniform", "balanced, train, estimate"),
        ("predict RUN DATA --out OUT.txt", ".csv"),
        ("predict RUN missing --out OUT.csv", "does not exist"),
        ("predict RUN DATA --out RUN/predictions.csv", "part of a run"),
        ("export RUN --out OUT.onnx --prior estimate", "needs images"),
        ("compare DATA --out OUT --methods magic", "no method 'magic'"),
        ("compare DATA --out RUN", "finished run"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(cli, data, run, tmp_path, arguments, message):
    places = {"DATA": data, "RUN": run, "OUT": tmp_path / "out"}
    words = arguments.split()
    for name, place in places.items():
        words = [str(place) + w[len(name) :] if w.startswith(name) else w for w in words]
    status, out, err = cli(*words)
    assert (status, out, err.count("Error: ")) == (2, "", 1)
    assert message in err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_json_output_is_all_of_standard_output(cli, data, run):
    assert json.loads(cli("inspect", data, "--json")[1])["imbalance_factor"] == 27.5
    metrics = json.loads(cli("evaluate", run, data, "--json")[1])
    assert metrics.pop("drift")["found"] is False
    assert metrics == json.loads((run / "metrics.json").read_text())


def test_a_runs_config_repeats_it(cli, data, tmp_path):
    options = QUICK | {"contrastive": "none", "seed": 3}
    cli("train", data, "--no-report", "--out", tmp_path / "a", *flags(options))
    cli(
        "train",
        data,
        "--no-report",
        "--out",
        tmp_path / "b",
        "--recipe",
        tmp_path / "a/config.toml",
    )
    first, second = ((tmp_path / name / "model.safetensors").read_bytes() for name in "ab")
    assert first == second


def test_the_command_line_starts_without_the_slow_libraries():
    slow = "{'scipy', 'onnxruntime', 'matplotlib'} & set(sys.modules)"
    script = f"import sys, tailwise.cli; sys.exit(' '.join({slow}) or None)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
