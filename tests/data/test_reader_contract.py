"""What holds for every format: the same survey gives the same manifest, and can be predicted."""

import os
import pickle
from collections import Counter

import numpy as np
import pytest
from exports import SHOTS, WRITERS, of, table
from helpers import QUICK, picture, read_rows

import tailwise
from tailwise.config import DataOptions
from tailwise.data.inputs import Inputs
from tailwise.data.origin import is_frame
from tailwise.data.paths.finding import finder_of
from tailwise.data.reading import read_test_data, read_training_data

BY_PIXELS = {shot.pixels.tobytes(): shot for shot in SHOTS}


@pytest.fixture(scope="module", params=WRITERS)
def export(request, tmp_path_factory):
    return WRITERS[request.param](tmp_path_factory.mktemp("export"))


def shot_at(location):
    return BY_PIXELS[tailwise.load_image(location).tobytes()]


def pool_of(export):
    data = export.data if export.pool is None else export.pool
    options = {name: value for name, value in export.options.items() if name != "class_level"}
    return data if is_frame(data) else [data], options


def first_location(export):
    data, options = pool_of(export)
    return next(Inputs(data, DataOptions(**options)).jobs([]))[0]


def test_each_image_has_its_pixels_label_group_and_split(export, capsys):
    manifest = read_training_data(export.data, DataOptions(**export.options))
    found = {shot_at(e.path).id: (e.label, e.group, e.split, e.reason) for e in manifest.entries}
    grouped, split = "groups" in export.has, "splits" in export.has
    assert len(manifest.entries) == len(SHOTS)
    assert found == {
        s.id: (s.label, s.site * grouped, s.split if split else "train", "") for s in SHOTS
    }
    assert manifest.warnings == []
    line, classes, *_ = capsys.readouterr().err.splitlines()
    assert line.startswith("Read ")
    assert classes == "Found 2 classes: 'fox' (7), 'roe deer' (5)."
    assert ("10 train, 2 test" if split else "no splits") in line
    assert ("3 groups" if grouped else "no groups") in line
    assert ("--boxes none" in line) == ("boxes" in export.has)
    scored = read_test_data(export.data, DataOptions(**export.options), ["fox", "roe deer"])
    assert len(scored.used()) == len(of("test") if split else SHOTS)


def test_a_pool_gives_each_image_once_in_any_process(export):
    data, options = pool_of(export)
    inputs = pickle.loads(pickle.dumps(Inputs(data, DataOptions(**options))))
    taken = ["path", "status", "group"]
    jobs = list(inputs.jobs(taken))
    assert len(inputs) == len(jobs)
    assert Counter(shot_at(location).id for location, _ in jobs) == Counter(s.id for s in SHOTS)
    assert inputs.has_groups == ("groups" in export.has)
    for location, fields in jobs:
        assert list(fields) == ["path", *inputs.extra_columns(taken)]
        assert inputs.group_of(location, fields) == shot_at(location).site * inputs.has_groups
        assert ("box_width" in fields) == ("boxes" in export.has)


def test_it_trains_and_predicts(export, tmp_path):
    # Drawing the charts takes most of a run's time, and only a part of a file could upset it.
    report = "boxes" in export.has or "#" in first_location(export)
    tailwise.train(export.data, tmp_path / "run", report=report, **QUICK, **export.options)
    written = [row["path"] for row in read_rows(tmp_path / "run/manifest.csv")]
    find = finder_of(os.sep, written)
    assert {shot_at(find(cell)).id for cell in written} == {s.id for s in SHOTS}
    data, options = pool_of(export)
    tailwise.predict(tmp_path / "run", data, tmp_path / "out.csv", **options)
    answers = [row["predicted"] for row in read_rows(tmp_path / "out.csv")]
    truth = [shot_at(place).label for place, _ in Inputs(data, DataOptions(**options)).jobs([])]
    assert np.mean(np.array(answers) == truth) > 0.9


def test_a_small_object_is_learnt_from_its_box_and_lost_in_its_frame(tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(60):
        label, (x, y) = "abc"[number % 3], random.integers(0, 112, 2).tolist()
        frame = picture(f"scene {number}", random, side=128)
        frame.paste(picture(label, random), (x, y))
        frame.save(tmp_path / f"{number}.bmp")
        rows.append((f"{number}.bmp", label, "test" if number < 30 else "train", x, y, 16, 16))
    data = table(tmp_path / "t.csv", "path label split x y w h", rows)
    boxed, whole = (
        tailwise.train(data, tmp_path / f"run{boxes}", report=False, boxes=boxes, **QUICK)[
            "balanced_accuracy"
        ]
        for boxes in ("", "none")
    )
    assert boxed > 0.9 > 0.6 > whole
