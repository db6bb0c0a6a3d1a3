"""The id that is guessed from file names, where views and places make images alike too."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from helpers import QUICK, picture

import tailwise
from tailwise.collection.grouping.name_ids import guess_name_id
from tailwise.collection.image_set import ImageSet
from tailwise.data.manifest import Entry


def guess(scheme, subject=1.0, view=1.0, site=0.0):
    """Eight classes of twelve subjects, each in six views. Returns each image's facts and group."""
    random, rows, features = np.random.default_rng(0), [], []
    looks = random.normal(size=(3, 96, 64))
    for count, (label, within, side) in enumerate(product(range(8), range(12), range(6))):
        unit = 12 * label + within
        place = (within // 3 + 3 * label) % 10
        row = {"label": "abcdefgh"[label], "unit": unit, "within": within, "view": side}
        rows.append(row | {"count": count, "site": place, "letter": "LRTFBU"[side]})
        look = subject * looks[0, unit] + view * looks[1, side] + site * looks[2, place]
        features.append(look + random.normal(size=64))
    entries = [Entry(f"/{r['label']}/{scheme.format(**r)}.jpg", r["label"]) for r in rows]
    images = replace(ImageSet.of(entries), matrix=np.float32(features), widths=(64,))
    rule = guess_name_id(images)
    return rows, rule and [rule.of(entry.path, "", {}) for entry in entries]


def keeps_whole(rows, groups, fact):
    values = [row[fact] for row in rows]
    return len(set(zip(values, groups, strict=True))) == len(set(values))


@pytest.mark.parametrize(
    "scheme",
    [
        "{label}{within}-{view:03}-090",
        "{unit} Agapostemon texanus f right {view}.2x",
        "{unit}{letter}_{count}",
        "p{unit}v{view}",
        "fish_{unit:012}_{count:05}",
        "WOOD_{unit:02}_DORSAL.{view}",
        "{view:03}_{unit}",
        "{view}x_specimen{unit}_{count}",
        "202405{view:02}_{unit}",
        "{count:04}_{unit}",
        "scene{unit}_{view}0ms",
    ],
)
def test_the_subject_is_taken_and_not_its_view(scheme):
    rows, groups = guess(scheme)
    assert keeps_whole(rows, groups, "unit")
    assert len(set(groups)) == 96


def test_a_place_is_taken_with_its_visits():
    rows, groups = guess("GIG-{site:02}-0{letter}_SEQ{unit}_{view:04}", site=1.0)
    assert keeps_whole(rows, groups, "site")
    assert len(set(groups)) == 10


def test_a_faint_likeness_is_enough():
    rows, groups = guess("WOOD_{unit:02}_DORSAL.{view}", subject=0.3, view=0)
    assert keeps_whole(rows, groups, "unit")


@pytest.mark.parametrize("scheme", ["IMG_{count:04}", "{count}_{view}x", "{count}_{view}_{view}"])
def test_counters_and_settings_are_no_ids(scheme):
    assert guess(scheme)[1] is None


def test_every_page_says_which_groups_were_guessed(tmp_path):
    random, data = np.random.default_rng(0), tmp_path / "data"
    for subject, side in product(range(1000, 1024), ("left", "right")):
        (folder := data / "abc"[subject % 3]).mkdir(parents=True, exist_ok=True)
        picture(str(subject), random, noise=25).save(folder / f"{subject} {side}.png")
    tailwise.train(data, tmp_path / "run", **QUICK)
    tailwise.evaluate(tmp_path / "run", data, out=tmp_path / "scored")
    tailwise.compare(data, tmp_path / "compared", methods=["cross-entropy"], seeds=1, **QUICK)
    for name in ("run", "scored", "compared"):
        (page,) = (tmp_path / name).glob("*.html")
        text = page.read_text(encoding="utf-8")
        assert "24 groups from an id in the files" in text
        assert "no groups" not in text
