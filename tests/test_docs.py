"""The manual's commands run, and it names everything that is public."""

import importlib
import re
import runpy
import shlex
import shutil
from dataclasses import fields, replace
from pathlib import Path

import pytest
import torch
from cards import trigger, write_card
from helpers import ROOT, read_rows, write_folder

import tailwise
from tailwise.cli import app
from tailwise.config import Options, flag

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, *kinds):
    found = re.findall(r"^```(.*?)\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)
    return [(kind, code) for kind, code in found if kind in kinds]


def commands(code):
    return [shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()]


def pages_with(*kinds):
    pages = [page for page in PAGES if blocks(page, *kinds)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Returns a function that puts a very small DINOv2 in the default backbone's place."""
    from transformers import Dinov2Config, Dinov2Model

    from tailwise.learning.backbones import catalog

    folder, create = tmp_path_factory.mktemp("stand-in"), catalog._create
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(**sizes, image_size=224, patch_size=56)).save_pretrained(folder)

    def small(options):
        default = options.backbone == Options.backbone
        return create(replace(options, backbone=str(folder)) if default else options)

    def put_in(patch):
        patch.setattr(catalog, "_create", small)
        patch.setattr("tailwise.learning.frozen_backbone.published_folder", lambda _: None)
        # Some random networks take each class for one burst, and then nothing is held out.
        patch.setattr("tailwise.training.splitting.mark_units", lambda *_, **__: None)

    return put_in


@pytest.fixture(scope="module")
def desk(tmp_path_factory, stand_in):
    """The files that the manual speaks of, and a run."""
    root = tmp_path_factory.mktemp("desk")
    write_folder(root / "photos", {"fox": 7, "lynx": 3, "owl": 2})
    files = sorted(path.relative_to(root) for path in root.glob("photos/*/*"))
    rows = (f"{file},{file.parent.name},{number % 3}\n" for number, file in enumerate(files))
    (root / "labels.csv").write_text("path,label,site\n" + "".join(rows))
    (root / "mix.csv").write_text("class,frequency\nfox,90\nlynx,9\nowl,1\n")
    (root / "new-photos").mkdir()
    shutil.copy(root / files[0], root / "new-photos/1.png")
    write_folder(root / "labelled", {"empty": 6, "fox": 4})
    write_folder(root / "tiles", {"good": 8, "crack": 7, "chip": 5})
    write_folder(root / "tuesday", {"good": 6, "crack": 2, "chip": 2}, seed=1)
    (root / "costs.csv").write_text(blocks("docs/inspection.md", "text")[0][1])
    write_card(root / "cards/north", trigger(0, "fox", "empty") + trigger(3600, "empty"))
    with pytest.MonkeyPatch.context() as patch:
        stand_in(patch)
        tailwise.train(root / "photos", root / "run")
    return root


@pages_with("sh", "python")
def test_quick_commands_run(page, desk, stand_in, hub, tmp_path, monkeypatch, cli):
    """The README's run with the real backbone, and the other pages' with its stand-in."""
    shutil.copytree(desk, tmp_path, dirs_exist_ok=True)
    if page.name == "README.md":
        hub(Options.backbone)
        shutil.rmtree(tmp_path / "run")
    else:
        stand_in(monkeypatch)
        monkeypatch.setattr("tailwise.config._HEAD_STEPS", {"cosine": 5, "linear": 5})
    monkeypatch.chdir(tmp_path)
    for kind, code in blocks(page, "sh", "python"):
        if kind == "python":
            exec(code, {})
            continue
        for program, *arguments in commands(code):
            if arguments[0] == "train" and page.name != "README.md":
                arguments.append("--no-report")
            status, _, errors = cli(*arguments)
            assert (program, status) == ("tailwise", 0), errors
            if "--out" in arguments:
                out = tmp_path / arguments[arguments.index("--out") + 1]
                assert out.exists(), arguments
                if arguments[0] == "predict" and "new-photos" in arguments:
                    assert [Path(row["path"]).name for row in read_rows(out)] == ["1.png"]


@pages_with("sh long")
def test_long_commands_parse(page):
    for _, code in blocks(page, "sh long"):
        for words in commands(code):
            if "tailwise" in words[:-1]:
                arguments = words[words.index("tailwise") + 1 :]
                assert app.parse_args(arguments, exit_on_error=False)[0].__name__ == arguments[0]
            elif words[0] == "make":
                assert f"\n{words[1]}:" in text("Makefile")


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in anchors, (page.name, anchor)


def test_the_reference_is_current_and_has_every_option():
    reference = text("docs/reference.md")
    script = runpy.run_path(str(ROOT / "docs/write_reference.py"))
    assert script["filled"](reference) == reference, "run python docs/write_reference.py"
    named = set(re.findall(r"`(--[\w-]+)", reference.replace("--no-", "--")))
    assert {flag(option.name) for option in fields(Options)} <= named


def test_every_public_name_is_documented():
    for module in ("", ".losses", ".metrics", ".sampling", ".sklearn", ".vmf"):
        for name in importlib.import_module(f"tailwise{module}").__all__:
            assert re.search(rf"\b{name}\b", text("docs/library.md")), name


def test_the_benchmark_tables_are_the_saved_results():
    script = runpy.run_path(str(ROOT / "benchmarks/docs.py"))
    page, readme = text("docs/benchmarks.md"), text("README.md")
    assert script["filled"](page) == page, "run python -m benchmarks docs"
    assert script["headline"]() in readme, "run python -m benchmarks docs"
    shown = re.findall(r"<!-- table: (\S+) -->", page) + re.findall(r"results/(\S+)\.json", page)
    assert sorted(shown) == sorted(path.stem for path in script["RESULTS"].glob("*.json"))


def test_the_code_names_only_pages_that_exist():
    for file in (*ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/**/*.py")):
        for page in re.findall(r"docs/[\w/]+\.md", text(file)):
            assert (ROOT / page).exists(), (file.name, page)


def test_every_benchmark_loads(monkeypatch):
    """They read internals, and are run too seldom to notice a move themselves."""
    monkeypatch.syspath_prepend(ROOT)
    for file in ROOT.glob("benchmarks/[a-z]*.py"):
        assert callable(importlib.import_module(f"benchmarks.{file.stem}").main)
