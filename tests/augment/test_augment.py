from typing import get_args

import pytest
import torch
from torchvision.transforms.v2 import functional as reference

from tailwise.augment import colour, geometry
from tailwise.augment.view_steps import View, steps
from tailwise.config import Augmentation


@pytest.fixture
def images():
    return torch.randint(20, 230, (3, 3, 32, 32), dtype=torch.uint8)


@pytest.mark.parametrize(
    ("ours", "theirs", "amounts"),
    [
        (colour.brightness, reference.adjust_brightness, [0.5, 1, 1.7]),
        (colour.contrast, reference.adjust_contrast, [0.5, 1, 1.7]),
        (colour.saturation, reference.adjust_saturation, [0.5, 1, 1.7]),
        (colour.sharpness, reference.adjust_sharpness, [0.1, 1, 1.9]),
        (colour.hue, reference.adjust_hue, [-0.1, 0, 0.3]),
        (colour.posterize, reference.posterize, [4, 6, 8]),
        (colour.solarize, reference.solarize, [0, 100, 255]),
        (lambda x, _: colour.equalize(x), lambda x, _: reference.equalize(x), [0] * 3),
        (lambda x, _: colour.autocontrast(x), lambda x, _: reference.autocontrast(x), [0] * 3),
    ],
)
def test_colour_steps_match_torchvision(images, ours, theirs, amounts):
    expected = torch.stack([theirs(*pair) for pair in zip(images, amounts, strict=True)])
    assert (ours(images.float(), torch.tensor(amounts).float()) - expected).abs().max() < 2


def test_geometric_steps(images):
    x = images.float()
    torch.testing.assert_close(
        geometry.turn(x, torch.full((3,), 90.0)), x.rot90(1, (2, 3)), atol=0.01, rtol=0
    )
    shifted = geometry.crop(x, torch.tensor([[0.0, 0.99]] * 3))
    assert torch.equal(shifted, reference.crop(reference.pad(x, 4), 0, 8, 32, 32))
    holes = geometry.cutout(x, torch.tensor([[0.5, 0.5], [0, 0], [0, 0.5]])) == 0
    assert holes[:, 0].sum((1, 2)).tolist() == [256, 64, 128]


def test_resized_crop_cuts_its_box():
    ramp = torch.arange(64.0).add(0.5).expand(50, 3, 64, 64) / 64
    dice = torch.rand(50, geometry.CROP_BOX_DICE)
    left, top, right, bottom = geometry.crop_boxes(dice).T
    assert 0.08 <= ((right - left) * (bottom - top)).min() < 0.2
    torch.testing.assert_close(
        geometry.resized_crop(ramp, dice)[:, 0, 0, 0], left, atol=0.01, rtol=0
    )
    torch.testing.assert_close(
        geometry.resized_crop(ramp, dice)[:, 0, 0, -1], right, atol=0.01, rtol=0
    )


@pytest.mark.parametrize("name", get_args(Augmentation))
def test_every_image_gets_its_own_draw(name, images):
    view, same = View([name]), images[:1].repeat(40, 1, 1, 1)
    dice = torch.rand(40, view.dice)
    result = view(same, dice)
    assert (result.shape, result.dtype) == (same.shape, torch.uint8)
    assert len(result.unique(dim=0)) >= (2 if name in ("flip", "grey") else 15)
    assert (view(same[::2], dice[::2]).float() - result[::2]).abs().max() <= 1


def test_options_name_exactly_these():
    assert {*get_args(Augmentation)} == {*steps()}


def test_flips_and_colour_can_be_turned_off():
    colourful = ["flip", "jitter", "jitter-hue", "grey", "autoaugment", "randaugment"]
    view = View(colourful, flip=False, color=False)
    # Red and blue mirror each other around the grey fill, which only a change of colour can break.
    images = torch.tensor([200, 128, 56], dtype=torch.uint8).view(1, 3, 1, 1).repeat(200, 1, 16, 16)
    red, green, blue = view(images, torch.rand(200, view.dice), torch.ones(200)).float().unbind(1)
    assert (green == 128).all()
    assert (red + blue - 256).abs().max() <= 1
    lopsided = torch.arange(16, dtype=torch.uint8).expand(20, 3, 16, 16)
    plain = View(["flip"], flip=False)
    assert torch.equal(plain(lopsided, torch.rand(20, plain.dice)), lopsided)


def test_rarer_classes_are_changed_more(images):
    view, same = View([]), images[:1].repeat(200, 1, 1, 1)
    dice = torch.rand(200, view.dice)
    change = [
        (view(same, dice, torch.full((200,), r)).float() - same).abs().mean()
        for r in (0.0, 0.2, 1.0)
    ]
    assert 0 == change[0] < change[1] < change[2]
