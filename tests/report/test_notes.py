"""The sentences on labels, trials and methods, for made-up runs."""

from dataclasses import replace

import pytest
from made_up_run import answer, write_run

from tailwise.data.manifest import Entry
from tailwise.report import terminal, wording
from tailwise.report.label_notes import labels_applied
from tailwise.report.methods import methods_of
from tailwise.report.pages import write_run_report
from tailwise.report.trials_table import asked_for, trials
from tailwise.runs.run import Run

NOTHING = dict.fromkeys(["added", "relabelled", "left_out", "confirmed", "unusable"], 0)
NOTHING |= {"test_changed": 0, "new_classes": []}
POOL = {"images": 900, "used": 700, "without": 0.5, "with": 0.6, "checked_on": "val", "kept": True}
ENTRIES = [Entry(f"/{label}/{number}.png", label) for label in "abc" for number in range(6)]


def run_of(folder, entries=ENTRIES, scored=lambda entry: True, **metrics):
    answers = [scored(entry) and answer(entry.label, entry.label) for entry in entries]
    return Run(write_run(folder, entries, answers, metrics=metrics))


@pytest.mark.parametrize(
    ("did", "said"),
    [
        ({}, "The labels file changed nothing."),
        ({"left_out": 1}, "The labels file left out 1 image."),
        ({"added": 3, "relabelled": 2, "left_out": 1}, "3 images, relabelled 2 images and left"),
        ({"test_changed": 2}, "It changed 2 test images"),
    ],
)
def test_what_the_labels_file_did(tmp_path, did, said):
    assert said in labels_applied(run_of(tmp_path, labels=NOTHING | did))


@pytest.mark.parametrize(
    ("pool", "said"),
    [
        ({}, "900 unlabelled images: +10.0 points against the labelled ones alone; 700 were used."),
        ({"kept": False, "with": 0.4}, "-10.0 points against the labelled ones alone; no clear"),
        ({"kept": False, "checked_on": None}, "not used"),
    ],
)
def test_what_unlabelled_images_did(pool, said):
    (trial,) = asked_for({"unlabelled": POOL | pool})
    assert said in trial.sentence()


@pytest.mark.parametrize(
    ("drawn", "said", "unsaid"),
    [
        (
            "abc",
            "The score and the class mix rest on the images that were drawn at",
            "only on chosen",
        ),
        ("ab", "But 'c' could be scored only on chosen images", "No scored image was drawn"),
        ("", "the score is of images that were chosen", "rest on"),
    ],
)
def test_a_run_from_labels_says_what_its_score_rests_on(tmp_path, capsys, drawn, said, unsaid):
    entries = [
        replace(entry, origin="added", drawn=entry.label in drawn and place % 2 == 0)
        for place, entry in enumerate(ENTRIES)
    ]
    labels = NOTHING | {"added": len(entries)}
    run = run_of(tmp_path, entries, lambda e: e.drawn or e.label not in drawn, labels=labels)
    write_run_report(run)
    terminal.show_run(tmp_path)
    out, errors = capsys.readouterr()
    page = (tmp_path / "report.html").read_text("utf-8").replace("&#39;", "'")
    for text in (out if drawn else errors, page.partition("<h2>")[0], methods_of(run).paragraph):
        assert (said in text, unsaid in text) == (True, False)


@pytest.mark.parametrize("head", [0, 0.4])
@pytest.mark.parametrize("scored_on", ["cross-validation", "test"])
def test_the_methods_describe_the_members_that_were_kept(tmp_path, head, scored_on):
    tried = [
        {"view": "whole", "block": 6, "balanced_accuracy": 0.9, "folds": 5, "share": 1 - head},
        {"view": "whole", "block": 9, "balanced_accuracy": 0.5, "folds": 2, "share": 0}
        | {"head_on_those_folds": 0.6},
        {"view": "whole", "block": None, "balanced_accuracy": 0.7, "folds": 5, "share": head},
    ]
    pooling = {"on": "cross-validation", "tried": tried, "blend": 0.9}
    run = run_of(tmp_path, pooling=pooling, evaluated_on=scored_on)
    text = methods_of(run).paragraph
    assert ("of block 6 were pooled by 8" in text, "block 9" in text) == (True, False)
    assert [part in text for part in ("cosine classifier", "Training used", "blends")] == [
        bool(head)
    ] * 3
    assert ("same held-out images that give the score" in text) == (scored_on != "test")
    assert [wording.points(row.gain) for row in trials(run.metrics)[1:3]] == ["+20.0", "-10.0"]
