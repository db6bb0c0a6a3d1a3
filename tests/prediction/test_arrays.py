import numpy as np
import pytest
import torch
from PIL import Image

import tailwise

FORMS = {
    "bytes": lambda x: x,
    "floats": lambda x: x / 255,
    "whole numbers": lambda x: x.astype(np.int64),
    "channels first": lambda x: np.moveaxis(x, -1, -3),
    "a reversed view": lambda x: x[..., ::-1].copy()[..., ::-1],
    "tensor": lambda x: torch.tensor(x).movedim(-1, -3),
    "tensor with a gradient": lambda x: (torch.tensor(x).movedim(-1, -3) / 255).requires_grad_(),
}


@pytest.fixture(scope="module")
def model(run):
    return tailwise.load(run)


@pytest.fixture(scope="module")
def files(data):
    return sorted(data.glob("test/*/*"))[::10]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_array_gets_its_files_answer(model, files, form):
    batch, expected = np.stack([*map(Image.open, files)]), model.predict_proba(files)
    for given in (form(batch), [*map(form, batch)]):
        assert model.predict_proba(given) == pytest.approx(expected)
    assert model.predict(form(batch[1])) == [model.predict(files[1])[0] | {"path": None}]


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_grey_arrays_and_arrays_of_paths(model, files, tmp_path, kind):
    grey = np.asarray(Image.open(files[0]).convert("L")).astype(kind) * kind(
        np.iinfo(kind).max // 255
    )
    Image.fromarray(grey).save(tmp_path / "grey.png")
    expected = model.embed(np.array([str(tmp_path / "grey.png")]))
    for given in (grey, grey[..., None], grey[None], grey[None, ..., None]):
        assert model.embed(given) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.full((8, 8, 3), 200.0), "from 200 to 200"),
        (np.linspace(-2, 2, 192).reshape(3, 8, 8), "normalised"),
        (np.full((8, 8, 3), np.nan), "nan"),
        (np.ones((8, 8), bool), "bool"),
        (np.zeros((8, 8, 5), np.uint8), r"shape \(8, 8, 5\)"),
        (np.zeros((3, 8, 3), np.uint8), "shape"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (np.zeros(8), "shape"),
        (b"\x89PNG", "not bytes"),
        (None, "not NoneType"),
    ],
)
def test_what_cannot_be_read_is_refused(model, array, message):
    with pytest.raises(tailwise.TailwiseError, match=message):
        model.predict(array)


def test_it_says_once_what_it_assumes(run, capsys):
    model = tailwise.load(run)
    for _ in range(2):
        model.predict(np.zeros((8, 8, 3), np.uint8))
    assert capsys.readouterr().err.count("read as RGB") == 1
