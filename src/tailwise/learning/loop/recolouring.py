"""The colour steps of an augmentation, for one image at a time."""

from collections.abc import Callable

import torch

from tailwise.augment.view_steps import View
from tailwise.data.images import Pixels


def recolouring(steps: list[str]) -> Callable[[Pixels], Pixels]:
    view = View(list(dict.fromkeys(steps)))

    def recoloured(pixels: Pixels) -> Pixels:
        # By the image, so that the order in which threads come to them changes nothing.
        dice = torch.rand(1, view.dice, generator=torch.Generator().manual_seed(int(pixels.sum())))
        changed: Pixels = view(torch.tensor(pixels)[None], dice)[0].numpy()
        return changed

    return recoloured
