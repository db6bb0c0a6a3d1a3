"""A view is a list of named steps."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor

from tailwise.augment import colour, geometry, policies

Step = tuple[int, Callable[[Tensor, Tensor], Tensor]]  # dice needed, and the function

_RARE_DICE = 4
_RAREST_LEVEL = 0.5


def steps(color: bool = True) -> dict[str, Step]:
    return {
        "resized-crop": (geometry.CROP_BOX_DICE, geometry.resized_crop),
        "crop": (2, geometry.crop),
        "flip": (1, geometry.flip),
        "scale": (1, geometry.scale),
        "rotate": (1, geometry.rotate),
        "jitter": (3, colour.jitter),
        "jitter-hue": (5, colour.jitter_hue),
        "grey": (1, colour.grey),
        "autoaugment": (5, partial(policies.autoaugment, color=color)),
        "randaugment": (4, partial(policies.randaugment, color=color)),
        "cutout": (2, geometry.cutout),
    }


class View:
    def __init__(self, names: Sequence[str], flip: bool = True, color: bool = True) -> None:
        banned = ([] if flip else ["flip"]) + ([] if color else ["jitter", "jitter-hue", "grey"])
        self._steps = [steps(color)[name] for name in names if name not in banned]
        self._color = color
        self.starts_with_crop = list(names[:1]) == ["resized-crop"]
        self.dice = sum(count for count, _ in self._steps) + _RARE_DICE

    def crop_box(self, dice: Tensor, aspect: float) -> tuple[float, ...]:
        """The first step's box for one image, so that a decoder can cut it at full resolution."""
        return tuple(geometry.crop_boxes(dice[None, : geometry.CROP_BOX_DICE], aspect)[0].tolist())

    def __call__(
        self, images: Tensor, dice: Tensor, rarity: Tensor | None = None, cropped: bool = False
    ) -> Tensor:
        """Augment bytes into bytes. `rarity`, 0 to 1 per image, adds RandAugment in proportion."""
        *own, spare = dice.split([*(count for count, _ in self._steps), _RARE_DICE], 1)
        images = images.float()
        skipped = int(cropped and self.starts_with_crop)
        for (_, step), rolls in zip(self._steps[skipped:], own[skipped:], strict=True):
            images = step(images, rolls)
        if rarity is not None:
            images = policies.randaugment(images, spare, self._color, rarity * _RAREST_LEVEL)
        return images.round().clamp_(0, 255).byte()
