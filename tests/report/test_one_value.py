"""Each quantity has one value in the terminal and in every page, for a run with bursts, a taxonomy
and a shortcut. The values are worked out here from the run's tables."""

import io
import re
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pytest
from browser import opened
from helpers import QUICK, flags, picture, read_rows

from tailwise.cli import main
from tailwise.review_page.run_results import Results

# The visits of each class, of three frames each, and how it looks.
VISITS = {"red_fox": 12, "grey_fox": 9, "elk": 8, "badger": 4, "stoat": 3}
LOOKS = {"grey_fox": "red_fox"}
TAXA = """class,genus,family
red_fox,Vulpes,Canidae
grey_fox,Urocyon,Canidae
elk,Cervus,Cervidae
badger,Meles,Mustelidae
stoat,Mustela,Mustelidae
"""


def write_visits(root, seed):
    """The elk alone are grey and of another size. `picture` makes the two foxes look alike."""
    random = np.random.default_rng(seed)
    for label, visits in VISITS.items():
        (root / label).mkdir(parents=True)
        for visit in range(visits):
            scene = picture(LOOKS.get(label, label), random, 20 if label == "elk" else 16, 45)
            for frame in range(3):
                copy = scene.convert("L") if label == "elk" else scene.copy()
                copy.putpixel((frame, 0), 0)
                copy.save(root / label / f"{3 * visit + frame}.png")
    return root


def said_by(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        main([str(argument) for argument in arguments])
    warnings = re.findall(r"^Warning: .*", errors.getvalue(), re.M)
    return "\n".join([out.getvalue(), *warnings])


def read_page(file):
    """Return all that a reader can see: the page, with its folds open, and each class's view."""
    with opened(file) as page:
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        texts = [page.locator("main").inner_text()]
        for link in page.locator("#classes tbody a").all():
            link.click()
            texts.append(page.locator("#class-view").inner_text())
            page.keyboard.press("Escape")
    return "\n".join(texts).replace("\xa0", " ")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("one-value")
    write_visits(root / "data", 0)
    write_visits(root / "new", 1)
    (root / "taxa.csv").write_text(TAXA)
    return root


@pytest.fixture(scope="module")
def said(root):
    options = flags(QUICK | {"taxonomy": root / "taxa.csv"})
    run, scored = root / "run", root / "scored"
    texts = {
        "train": said_by("train", root / "data", "--out", run, *options),
        "evaluate": said_by("evaluate", run, root / "new", "--out", scored),
        "explain": said_by("explain", run, root / "new/stoat/0.png", "--out", root / "why.html"),
    }
    pages = {"run": run / "report.html", "scored": scored / "report.html", "why": root / "why.html"}
    return texts | {name: read_page(file) for name, file in pages.items()}


def values(pattern, *texts):
    """Return what the pattern finds. It must find something in each text."""
    found = [set(re.findall(pattern, text)) for text in texts]
    assert all(found), (pattern, found)
    return set().union(*found)


def recalls(folder):
    hits = defaultdict(list)
    for row in read_rows(folder / "predictions.csv"):
        hits[row["label"]].append(row["label"] == row["predicted"])
    return {label: np.mean(own) for label, own in hits.items()}


@pytest.mark.parametrize(("command", "folder"), [("train", "run"), ("evaluate", "scored")])
def test_one_score_and_one_recall_for_each_class(root, said, command, folder):
    texts, true = (said[command], said[folder]), recalls(root / folder)
    score = f"{np.mean([*true.values()]):.1%}"
    stated = r"(?:Score: |scored, was |Species\t5\t|^|\n)([\d.]+%)(?: \((?:likely|95% int)|\t)"
    assert values(stated, *texts) == {score}
    assert len(values(rf"{score} \((?:likely|95% interval) (.*?)\)", *texts)) == 1
    # No sentence about the score offers another percentage for it.
    for text in texts:
        for sentence in re.findall(
            r"[^.\n]*\bscore (?:is|of|falls?|by|from|to)\b.*?\.(?!\d)", text
        ):
            assert set(re.findall(r"[\d.]+%", sentence)) <= {score}, sentence

    weakest = min(true, key=true.get)
    assert true[weakest] < 1
    assert values(r"Weakest: '?(\w+)", *texts) == {weakest}
    shown = rf"{weakest}(?:'? |\s+\w+, \w+\t\d+\t|\nClose\n(?:.*\n){{2}}Recall\n)(\d+%)"
    assert values(shown, *texts) == {f"{true[weakest]:.0%}"}
    for size in ("medium", "rare"):
        assert len(values(rf"(?i){size} classes\s([\d.]+\.\d%)", *texts)) == 1
    assert len(values(r"(?:Measured on|cross-validation of) (\d+) images", *texts)) == 1
    assert len(values(r"(?:expect |\n0\t100%\t)([\d.]+%)", said[folder])) == 1


def test_one_count_of_examples(root, said):
    rows = read_rows(root / "run/manifest.csv")
    assert all(row["burst"] for row in rows)
    total = values(r"training images (?:count as|made) (\d+) independent", said["run"])
    assert total == {str(len({row["unit"] for row in rows}))}
    for label in VISITS:
        own = {str(len({row["unit"] for row in rows if row["label"] == label}))}
        for text in (said["run"], said["scored"]):
            view = text.partition(f"{label}\nClose\n")[2].partition("What it is taken for")[0]
            assert values(r"(?:Independent examples\n|count as |only )(\d+)", view) == own
    assert not re.search(r"\d (bursts|sets|groups)\b(?! with more)", said["train"] + said["run"])


def test_one_count_of_doubts_which_is_the_review_pages(root, said):
    counts = re.findall(r"doubts the labels of (\d+)", said["run"])
    assert set(counts) == {str(len(Results(root / "run").doubts))}


def test_the_shortcuts_of_one_class_are_one_warning_everywhere(said):
    for name, text in said.items():
        (warning,) = re.findall("A possible shortcut.*", text)
        assert all(part in warning for part in ("'elk'", "greyscale", "20 x 20 pixels")), name
    assert "Next: Remove the shortcut." in said["train"]
    assert "What to try next\nRemove the shortcut." in re.sub(r"\n+", "\n", said["run"])


def test_the_summary_is_short_and_leads_with_the_score(said):
    assert said["train"].startswith("Score: ")
    assert len(said["train"].split()) <= 200
    assert said["train"].count("\n  tailwise ") == 1


def test_no_sentence_runs_into_the_next(said):
    for text in said.values():
        assert not re.findall(r"[a-z%]\.[A-Z“]\w*", text)


def test_taxa_show_beside_sure_answers_and_can_be_searched_for(root, said):
    assert re.search(r"Answer: stoat, .*\(genus Mustela, family Mustelidae\)", said["why"])
    for folder in ("run", "scored"):
        with opened(root / folder / "report.html") as page:
            for typed, found in {"mustelidae": ["badger", "stoat"], "Vulpes": ["red_fox"]}.items():
                page.get_by_role("searchbox").fill(typed)
                assert page.locator("#classes tbody tr:visible a").all_inner_texts() == found


def test_copying_the_methods_takes_the_references(root, said):
    rights = ["clipboard-read", "clipboard-write"]
    with opened(root / "run/report.html", permissions=rights) as page:
        page.locator(".methods button").click()
        copied = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert copied[0].startswith("We trained an image classifier")
    assert copied[-1].startswith("Menon et al. 2021. Long-tail learning")
