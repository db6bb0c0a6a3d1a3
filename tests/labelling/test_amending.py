import shutil

import pytest
from helpers import write_folder
from PIL import Image

from tailwise import TailwiseError
from tailwise.collection.labels.amending import LEFT_OUT, apply_labels
from tailwise.config import resolve
from tailwise.data.paths.locations import identify
from tailwise.data.reading import read_training_data


@pytest.fixture
def home(tmp_path):
    write_folder(tmp_path / "data/train", {"ant": 3, "bee": 2})
    write_folder(tmp_path / "data/test", {"ant": 1, "wasp": 1}, seed=1)
    write_folder(tmp_path, {"pool": 4}, seed=2)
    return tmp_path


def amended(home, *rows, data="data", header="path,label", **options):
    (home / "labels.csv").write_text("\n".join([header, *rows]) + "\n")
    chosen = resolve({"labels": home / "labels.csv", **options})
    manifest = read_training_data(home / data, chosen, lambda m: apply_labels(m, chosen))
    did = manifest.amendments
    return {e.path.removeprefix(f"{home}/"): e for e in manifest.entries}, did, manifest


def test_corrections_removals_and_additions(home):
    entries, did, manifest = amended(
        home,
        "data/train/ant/0-0.png,bee",
        "data/train/ant/0-1.png,",
        "data/train/ant/0-2.png,ant",
        "pool/2-0.png,wasp",
        "pool/2-1.png,",
    )
    assert manifest.class_counts() == {"ant": 1, "bee": 3, "wasp": 1}
    assert entries["data/train/ant/0-1.png"].reason == LEFT_OUT
    assert {name: e.origin for name, e in entries.items() if e.origin} == {
        "data/train/ant/0-0.png": "relabelled",
        "pool/2-0.png": "added",
    }
    assert entries["data/test/wasp/1-0.png"].status == "ok"
    counts = {"added": 1, "relabelled": 1, "left_out": 1, "confirmed": 1, "unusable": 0}
    assert did == counts | {
        "renamings": [],
        "file": f"{home}/labels.csv",
        "test_changed": 0,
        "drawn": 0,
        "new_classes": ["wasp"],
        "renamed": {},
    }


def test_copies_are_one_image(home):
    shutil.copy(home / "pool/2-0.png", home / "again.png")
    Image.open(home / "data/train/ant/0-0.png").save(home / "known.bmp")
    entries, did, _ = amended(home, "pool/2-0.png,ant", "again.png,bee", "known.bmp,bee")
    assert (did["added"], did["relabelled"]) == (1, 1)
    assert entries["again.png"].label == entries["data/train/ant/0-0.png"].label == "bee"


def test_a_test_image_changes_only_when_it_is_named(home):
    name = "data/test/ant/1-0.png"
    shutil.copy(home / name, home / "copy.png")
    entries, did, manifest = amended(home, "copy.png,bee")
    assert (entries[name].label, entries[name].status, did["added"]) == ("ant", "ok", 0)
    assert "copy of a test image" in manifest.warnings[-1]
    entries, did, _ = amended(home, f"{name},bee")
    assert (entries[name].label, entries[name].split, did["test_changed"]) == ("bee", "test", 1)


def test_a_digest_follows_a_moved_image_and_guards_against_a_replaced_one(home):
    moved, other = (
        identify(str(home / n)).digest for n in ("data/train/ant/0-0.png", "pool/2-1.png")
    )
    rows = [f"ant/gone.png,bee,{moved}", f"pool/2-0.png,bee,{32 * 'f'}", f"pool/2-1.png,a,{other}"]
    entries, did, manifest = amended(home, *rows, header="path,label,digest")
    assert entries["data/train/ant/0-0.png"].label == "bee"
    assert (did["added"], did["unusable"]) == (1, 1)
    assert "not the image that was labelled" in manifest.warnings[-1]


def test_an_unlabelled_row_of_data_keeps_its_group(home):
    rows = [f"data/train/{c}/0-{n}.png,{c},{c}{n}" for c in ("ant", "bee") for n in (0, 1)]
    (home / "t.csv").write_text("\n".join(["path,label,group", *rows, "pool/2-0.png,,pond"]))
    entries, _, manifest = amended(home, "pool/2-0.png,bee", data="t.csv")
    assert (entries["pool/2-0.png"].group, entries["pool/2-0.png"].origin) == ("pond", "added")
    assert len(manifest.entries) == 5


def test_added_images_get_their_groups(home):
    rows = ["pool/2-0.png,ant,pond", "pool/2-1.png,ant,"]
    entries, _, _ = amended(home, *rows, header="path,label,group", group_pattern=r"(\d)-\d.png")
    assert [entries[f"pool/2-{n}.png"].group for n in (0, 1)] == ["pond", "2"]


def test_a_slip_in_a_name_is_pointed_out(home):
    assert "If you meant 'ant'" in amended(home, "pool/2-0.png,Ant")[2].warnings[-1]


def test_paths_that_lead_nowhere_are_refused(home):
    with pytest.raises(TailwiseError, match=r"2 of the 2 labels .* file not found"):
        amended(home, "a.png,ant", "b.png,bee")
    with pytest.raises(TailwiseError, match="does not exist"):
        read_training_data(
            home / "data", (o := resolve({"labels": "no.csv"})), lambda m: apply_labels(m, o)
        )


def with_digest(home, name, label):
    return f"{name},{label},{identify(str(home / name)).digest}"


@pytest.mark.parametrize(("old", "new"), [("pool", "may"), ("pool/2-0.png", "pool/first.png")])
def test_a_label_follows_its_picture_to_a_new_name(home, old, new):
    row = with_digest(home, "pool/2-0.png", "wasp")
    (home / old).rename(home / new)
    entries, did, _ = amended(home, row, header="path,label,digest")
    assert (did["added"], entries["pool/2-0.png".replace(old, new)].label) == (1, "wasp")


@pytest.mark.parametrize("file", [shutil.copy, shutil.move])
def test_filing_a_picture_is_a_later_decision_but_does_not_bring_one_back(home, file):
    rows = [with_digest(home, "pool/2-0.png", "ant"), with_digest(home, "pool/2-1.png", "")]
    for name in ("2-0.png", "2-1.png"):
        file(home / "pool" / name, home / "data/train/bee")
    entries, _, _ = amended(home, *rows, header="path,label,digest")
    assert entries["data/train/bee/2-0.png"].label == "bee"
    assert entries["data/train/bee/2-1.png"].reason == LEFT_OUT
