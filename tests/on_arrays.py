"""Training a head on made-up features, which takes a fraction of a whole command's time."""

import torch

from tailwise.collection.image_set import ImageSet
from tailwise.config import resolve
from tailwise.learning.learners.trained_head import TrainedHead


def balanced_accuracy(**options):
    """Of a head that is trained with these options on four long-tailed clusters."""
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(4, 16, generator=generator)
    labels = torch.arange(4).repeat_interleave(torch.tensor([110, 25, 8, 4]))
    truth = torch.arange(4).repeat(25)
    seen, unseen = (
        centres[y] + 0.5 * torch.randn(len(y), 16, generator=generator) for y in (labels, truth)
    )
    chosen = resolve({"head": "cosine", "epochs": 5} | options)
    head = TrainedHead(chosen).fit(ImageSet.of_arrays(seen.numpy(), labels.numpy(), 4)).scorer.head
    return float((head(unseen.numpy()).argmax(1) == truth.numpy()).mean())
