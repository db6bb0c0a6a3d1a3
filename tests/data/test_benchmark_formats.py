import os
import pickle
import tarfile

import numpy as np
import pytest
from helpers import write_folder

from tailwise import TailwiseError, inspect, load_image
from tailwise.config import DataOptions
from tailwise.data.reading import read_training_data

NAMES = ["zebra", "ant", "moth"]
RANDOM = np.random.default_rng(0)
PIXELS, LABELS = RANDOM.integers(0, 256, (66, 3072), np.uint8), RANDOM.permutation(60) % 3


def write_cifar(folder, hundred):
    key = "fine_labels" if hundred else "labels"
    test = {"data": PIXELS[60:], key: [0, 1, 2] * 2}
    if hundred:
        train = {"data": PIXELS[:60], key: LABELS.tolist()}
        files = {"meta": {"fine_label_names": NAMES}, "train": train, "test": test}
    else:
        files = {"batches.meta": {"label_names": NAMES}, "test_batch": test}
        for number, rows in enumerate(np.split(np.arange(60), 5), 1):
            files[f"data_batch_{number}"] = {"data": PIXELS[rows], key: LABELS[rows].tolist()}
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(pickle.dumps(content, protocol=2))
    with tarfile.open(archive := folder.with_suffix(".tar.gz"), "w:gz") as tar:
        tar.add(folder, folder.name)
    return archive


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_cifar_draws_the_literatures_subset(tmp_path, hundred, packed):
    archive = write_cifar(tmp_path / "cifar", hundred)
    data = archive if packed else tmp_path / "cifar"
    manifest = read_training_data(data, DataOptions(imbalance_factor=4))
    np.random.seed(0)
    rows = []
    for label, count in enumerate([20, 10, 5]):
        np.random.shuffle(members := np.where(label == LABELS)[0])
        rows += members[:count].tolist()
    train = manifest.used("train")
    assert [entry.label for entry in train] == [NAMES[label] for label in LABELS[rows]]
    decoded = [np.asarray(load_image(entry.path)).transpose(2, 0, 1).flatten() for entry in train]
    assert np.array_equal(decoded, PIXELS[rows])
    assert len(manifest.used("test")) == 6


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_cifar(tmp_path / "cifar", hundred=True)
    (tmp_path / "cifar/meta").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(TailwiseError, match="asks to run"):
        inspect(tmp_path / "cifar")
    assert not (tmp_path / "ran").exists()


def test_list_files_bring_their_siblings(tmp_path):
    write_folder(tmp_path / "images", {"n 01": 4, "n02": 3})
    (tmp_path / "X_LT_train.txt").write_text("n 01/0-0.png 0\nn 01/0-1.png 0\nn02/0-0.png 10\n")
    (tmp_path / "X_LT_val.txt").write_text("n02/0-1.png 10\n")
    (tmp_path / "X_LT_test.txt").write_text("n 01/0-2.png 0\r\nn02/0-2.png 10\r\n")
    found = inspect(tmp_path / "X_LT_train.txt", root=tmp_path / "images")
    assert (found["classes"], found["splits"]) == (
        {"0": 2, "10": 1},
        {"train": 3, "val": 1, "test": 2},
    )
