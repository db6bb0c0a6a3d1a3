"""Renamings in a labels file, and the one matcher, as training and predicting see them."""

import shutil

import pytest
from helpers import QUICK, read_rows, write_folder
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tailwise
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.data.paths.locations import identify

NAMES = st.sampled_from(["a", "A", "b", 'é,"', "=c"])
STEPS = st.lists(st.tuples(st.integers(0, 3) | NAMES, NAMES | st.just("")), max_size=12)


@given(STEPS)
def test_a_file_reads_as_a_plain_model_says_whoever_reads_it(tmp_path_factory, steps):
    """A number is an image that gets a label, and a name is a class that is renamed."""
    home, expected = tmp_path_factory.mktemp("labels"), {}
    file = LabelsFile(home / "labels.csv")
    for subject, label in steps:
        if isinstance(subject, int):
            file.append([Decision(path := f"{home}/{subject}.png", label, f"{subject + 10:032x}")])
            expected[path] = label
        elif label:
            file.append([Decision("", label, renames=subject)])
            expected |= {path: label for path, old in expected.items() if old == subject}
        for reader in (file, LabelsFile(file.path)):
            assert {one.path: one.label for one in reader.read()} == expected


@pytest.fixture
def home(tmp_path):
    write_folder(tmp_path / "data/train", {"ant": 6, "bee": 6, "cat": 6})
    write_folder(tmp_path / "data/test", {"ant": 2, "bee": 2, "cat": 2}, seed=1)
    write_folder(tmp_path, {"pool": 2}, seed=2)
    return tmp_path


def label(home, name, text):
    path = str(home / name)
    LabelsFile(home / "labels.csv").append([Decision(path, text, identify(path).digest)])


def rename(home, old, new):
    LabelsFile(home / "labels.csv").append([Decision("", new, renames=old)])


def trained(home):
    options = QUICK | {"labels": home / "labels.csv", "overwrite": True, "report": False}
    tailwise.train(home / "data", home / "run", **options)
    rows = read_rows(home / "run/manifest.csv")
    return {(row["path"].split("/")[-2], row["label"]) for row in rows if row["status"] == "ok"}


def test_a_swap_happens_once_and_a_merge_can_be_undone_after_training(home):
    label(home, "pool/2-0.png", "ant")
    for old, new in [("ant", "x"), ("bee", "ant"), ("x", "bee")]:
        rename(home, old, new)
    swapped = {("ant", "bee"), ("bee", "ant"), ("cat", "cat"), ("pool", "bee")}
    assert trained(home) == trained(home) == swapped
    rename(home, "bee", "cat")
    assert trained(home) == {("ant", "cat"), ("bee", "ant"), ("cat", "cat"), ("pool", "cat")}
    rename(home, "bee", None)
    assert trained(home) == swapped


def test_renaming_the_folder_later_stands_over_the_page(home):
    label(home, "pool/2-0.png", "ant")
    rename(home, "ant", "Ant")
    trained(home)
    for split in ("train", "test"):
        (home / "data" / split / "ant").rename(home / "data" / split / "emmet")
    expected = {("emmet", "emmet"), ("bee", "bee"), ("cat", "cat"), ("pool", "emmet")}
    assert trained(home) == trained(home) == expected


def test_predict_knows_a_copy_by_its_bytes_or_its_pixels_as_training_does(home):
    label(home, "pool/2-0.png", "yak")
    rename(home, "yak", "gnu")
    trained(home)
    (new := home / "new").mkdir()
    shutil.copy(home / "pool/2-0.png", new / "bytes.png")
    shutil.copy(home / "pool/2-1.png", new / "other.png")
    Image.open(home / "pool/2-0.png").save(new / "pixels.bmp")
    tailwise.predict(home / "run", new, home / "out.csv")
    rows = read_rows(home / "out.csv")
    assert [row["predicted"] for row in rows if row["checked"] == "true"] == ["gnu", "gnu"]
    assert rows[1]["checked"] == "false"


def test_a_renaming_survives_a_retyped_header(tmp_path):
    (file := tmp_path / "labels.csv").write_text(
        "Path;Label;Action;Digest;Old Name\n;Ant;Rename;;ant\n"
    )
    assert (LabelsFile(file).renamed(), LabelsFile(file).is_ours()) == ({"ant": "Ant"}, True)


def train(home, **options):
    options |= QUICK | {"labels": home / "labels.csv", "overwrite": True, "report": False}
    return tailwise.train(home / "data", home / "run", **options)


def swap(home):
    for old, new in [("ant", "x"), ("bee", "ant"), ("x", "bee")]:
        rename(home, old, new)


def test_the_background_and_the_taxonomy_follow_a_renaming_and_its_undoing(home, capsys):
    (taxa := home / "taxa.csv").write_text(
        "class,order,phylum\nant,wasps,arthropods\nbee,wasps,arthropods\ncat,hunters,chordates\n"
    )
    rename(home, "ant", "emmet")
    for name in ("emmet", "emmet", "ant"):
        if name == "ant":
            rename(home, "ant", None)
        train(home, **({} if (home / "run").exists() else {"background": "ant", "taxonomy": taxa}))
        model = tailwise.load(home / "run").model
        assert (model.background, model.taxonomy.lineages[name]) == (name, ["wasps", "arthropods"])
        assert name == "ant" or "no labels yet" not in capsys.readouterr().err


def test_merged_classes_keep_the_taxa_that_they_share(home):
    (taxa := home / "taxa.csv").write_text(
        "class,family,order\nant,ants,wasps\nbee,bees,wasps\ncat,cats,hunters\n"
    )
    for old in ("ant", "bee"):
        rename(home, old, "insect")
    train(home, taxonomy=taxa)
    assert tailwise.load(home / "run").model.taxonomy.lineages["insect"] == ["", "wasps"]


def test_evaluate_knows_the_test_images_by_their_new_names(home):
    rename(home, "cat", "Cat")
    swap(home)
    metrics, again = train(home), tailwise.evaluate(home / "run", home / "data")
    assert set(again["per_class"]) == {"ant", "bee", "Cat"}
    assert again["balanced_accuracy"] == metrics["balanced_accuracy"] > 0.8


def test_predict_gives_a_class_one_name_before_and_after_retraining(home):
    def answers():
        rows = tailwise.predict(home / "run", home / "data/test")
        return {(row["path"].split("/")[-2], row["predicted"]) for row in rows}

    label(home, "data/test/ant/1-0.png", "ant")
    train(home)
    swap(home)
    swapped = {("ant", "bee"), ("bee", "ant"), ("cat", "cat")}
    assert answers() == swapped
    rename(home, "cat", "Cat")
    train(home)
    rename(home, "cat", None)
    assert answers() == swapped
    rename(home, "bee", "ant")
    with pytest.raises(tailwise.TailwiseError, match="has merged classes"):
        answers()


def test_a_new_table_is_later_than_a_renaming_that_the_run_has_read(home):
    def added():
        trained(home)
        rows = read_rows(home / "run/manifest.csv")
        return [row["label"] for row in rows if row["origin"] == "added"]

    (home / "labels.csv").mkdir()
    label(home, "pool/2-0.png", "dog")
    rename(home, "dog", "wolf")
    assert added() == ["wolf"]
    (home / "labels.csv/round-2.csv").write_text("path,label\n../pool/2-1.png,dog\n")
    assert added() == added() == ["wolf", "dog"]


def test_a_renaming_that_was_typed_keeps_its_place(home):
    (home / "labels.csv").write_text(
        "path,label,action,old_name\npool/2-0.png,dog,,\n,wolf,rename,dog\npool/2-1.png,dog,,\n"
    )
    assert trained(home) == trained(home) >= {("pool", "wolf"), ("pool", "dog")}
