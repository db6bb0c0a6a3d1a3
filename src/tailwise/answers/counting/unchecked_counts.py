"""The counts among the images that nobody has checked.

Checking takes out the hard images, so the held-out errors do not describe those that are left.
Their probabilities still do, and the whole input's correction and interval shrink with the doubt.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tailwise.answers.counting.counts import Counts
from tailwise.answers.out_of_fold import Logits
from tailwise.arrays import Mask, log_of, softmax


def among_unchecked(whole: Counts, batches: Iterable[Logits], unchecked: Mask) -> Counts:
    """`whole` was estimated from all the rows of `batches`, as if none were checked."""
    if unchecked.all():
        return whole
    summed, doubt = np.zeros((2, 2, len(whole.estimate)))  # of all rows, and of the unchecked
    done, rows = 0, int(unchecked.sum())
    for logits, _ in batches:
        posterior = softmax(logits + log_of(whole.estimate))
        own = unchecked[done : (done := done + len(logits))]
        counted = np.stack([np.ones(len(own)), own])
        summed += counted @ posterior
        doubt += counted @ (posterior * (1 - posterior))
    share = (doubt[1] + 1e-9 * unchecked.mean()) / (doubt[0] + 1e-9)
    middle = (summed[1] + share * (whole.estimate - summed[0])).clip(0)
    middle *= rows / max(middle.sum(), 1e-9)
    low, high = (middle + share**0.5 * (end - whole.estimate) for end in (whole.low, whole.high))
    low, high = (end.clip(0, rows).astype(np.int64) for end in (np.floor(low), np.ceil(high)))
    return replace(whole, estimate=middle, low=low, high=high)
