import shlex

import pytest
from made_up_run import answer, write_run

from tailwise.cli import app
from tailwise.cli._app import given
from tailwise.data.manifest import Entry
from tailwise.report import terminal
from tailwise.report.next_steps import next_steps
from tailwise.runs.run import Run

SIZES = {"stop": 120, "yield": 110, "it's rare": 8, "-1": 5}


def run_with(folder, missed, confidence=0.6, **options):
    """`missed` has the number of each class's images that were taken for `yield`."""
    entries, answers = [], []
    for label, size in SIZES.items():
        for number in range(size):
            entries.append(Entry(f"/{label}/{number}.png", label))
            wrong = number < missed.get(label, 0)
            answers.append(answer(label, "yield" if wrong else label, confidence))
    return write_run(folder, entries, answers, options, {"candidates": {"mean_size": 1.5}})


def parsed(folder):
    """Each command's name and arguments, as the command line takes them from a shell."""
    found = []
    for command in (command for step in next_steps(Run(folder)) for command in step.commands):
        words = shlex.split(command)[1:]
        function, bound, _ = app.parse_args(words, exit_on_error=False, print_error=False)
        arguments = dict(bound.arguments)
        flags = given(arguments.pop("flags", None)) | given(arguments.pop("options", None))
        found.append((function.__name__, flags | arguments))
    return found


def test_a_good_model_is_only_to_be_used(tmp_path):
    ((name, arguments),) = parsed(run_with(tmp_path / "run", {"stop": 2}))
    assert (name, arguments["run"]) == ("predict", tmp_path / "run")
    assert "coverage" not in arguments


def test_confused_common_classes_call_for_a_thorough_run_on_the_same_data(tmp_path):
    options = {"group_pattern": r"-(\d+) '", "flip": False, "shots": (10, 50), "lr": 0.5}
    run = run_with(tmp_path / "my run", {"stop": 30}, **options)
    (tmp_path / "my run-thorough").mkdir()
    assert "“stop” was taken for “yield” 30 times" in next_steps(Run(run))[0].why
    places = {"data": tmp_path / "my photos", "out": tmp_path / "my run-thorough-2"}
    recipe = {"recipe": str(run / "config.toml"), "thorough": True}
    assert parsed(run)[0] == ("train", places | recipe)


@pytest.mark.parametrize("missed", [{"it's rare": 4}, {"-1": 4, "it's rare": 1}])
def test_weak_rare_classes_call_for_more_images(tmp_path, missed):
    steps = parsed(run_with(tmp_path / "run", missed, confidence=0.95))
    assert " ".join(name for name, _ in steps) == "suggest train train review train predict"
    suggest, again, larger, _, pool, predict = (arguments for _, arguments in steps)
    assert larger["thorough"]
    assert list(suggest["find"]) == list(missed)
    assert str(again["labels"]) == str(suggest["out"])
    assert again["recipe"] == pool["recipe"] == str(tmp_path / "run/config.toml")
    assert (str(pool["unlabelled"]), predict["coverage"]) == ("POOL", 0.9)


def test_a_run_that_is_replacing_another_goes_by_its_final_name(tmp_path):
    (step,) = next_steps(Run(run_with(tmp_path / "run/.next-run", {})))
    assert shlex.split(step.commands[0])[2] == str(tmp_path / "run")


def test_the_terminal_names_the_run_as_it_was_typed(tmp_path, monkeypatch, capsys):
    run_with(tmp_path / "my run", {})
    monkeypatch.chdir(tmp_path)
    terminal.show_run(tmp_path.joinpath("my run").relative_to(tmp_path))
    assert "tailwise predict 'my run' NEW_IMAGES" in capsys.readouterr().out
