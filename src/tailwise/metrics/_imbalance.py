"""Measures of imbalance, shot groups and long-tailed subsets."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

SHOT_GROUPS = ("many", "medium", "few")


def imbalance_measures(class_counts: ArrayLike) -> dict[str, float]:
    """`imbalance_factor` (max / min), `std` (population form), `mean_median_ratio` and `gini`.

    Classes with no images are left out.
    """
    counts = np.sort(np.asarray(class_counts, dtype=np.float64))
    if counts.ndim != 1 or (counts < 0).any() or not counts.any():
        raise ValueError("class_counts must be one count per class, none negative and not all 0")
    counts = counts[counts > 0]
    # In sorted order, the sum of all pairwise differences is linear in the counts.
    signed_rank = 2 * np.arange(len(counts)) - len(counts) + 1
    return {
        "imbalance_factor": float(counts[-1] / counts[0]),
        "std": float(counts.std()),
        "mean_median_ratio": float(counts.mean() / np.median(counts)),
        "gini": float(signed_rank @ counts / (len(counts) * counts.sum())),
    }


def shot_groups(class_counts: ArrayLike, shots: tuple[int, int]) -> NDArray[np.str_]:
    """Each class's group: `few` below shots[0] images, `many` above shots[1], else `medium`."""
    counts = np.asarray(class_counts)
    return np.where(counts > shots[1], "many", np.where(counts < shots[0], "few", "medium"))


def long_tailed_subset(
    labels: ArrayLike,
    imbalance_factor: float,
    *,
    profile: Literal["exponential", "step"] = "exponential",
    largest: int | None = None,
    seed: int = 0,
) -> NDArray[np.int64]:
    """Indices of a long-tailed subset, in which classes get rarer in sorted label order.

    Class i of K keeps int(largest x factor^(-i / (K - 1))) images, or with the step profile,
    `largest` in the first half and largest / factor in the second; always at least one.
    `largest` defaults to the smallest class's size. With seed 0 this is the draw that the
    CIFAR-LT literature uses (Cao et al., NeurIPS 2019).
    """
    names, labels, available = np.unique(labels, return_inverse=True, return_counts=True)
    if len(names) < 2 or not imbalance_factor >= 1 or profile not in ("exponential", "step"):
        raise ValueError(
            "a subset needs two classes or more, an imbalance_factor of 1 or more, and the profile "
            "'exponential' or 'step'"
        )
    largest = int(available.min()) if largest is None else largest
    random = np.random.RandomState(seed)
    chosen = []
    for i, name in enumerate(names):
        depth = i / (len(names) - 1) if profile == "exponential" else float(i >= len(names) // 2)
        wanted = max(1, int(largest * (1 / imbalance_factor) ** depth))
        if wanted > available[i]:
            raise ValueError(f"class {name} has {available[i]} images but {wanted} are wanted")
        members = np.flatnonzero(labels == i)
        random.shuffle(members)
        chosen.append(members[:wanted])
    return np.concatenate(chosen)
