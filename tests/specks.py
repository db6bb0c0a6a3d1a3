"""Scenes with a small subject, whose class is a pattern that shrinking the scene wipes out."""

import numpy as np
from PIL import Image

WIDTH, HEIGHT, SIDE = 128, 96, 16
STRIPES = {"ant": (90, -90, 0), "bee": (0, 90, -90), "fly": (-90, 0, 90)}


def tiny_dinov2(folder, width=32):
    """Options for a backbone that knows nothing, with a grid of 8 x 8 patches."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": width, "num_hidden_layers": 4, "num_attention_heads": 2}
    network = Dinov2Model(Dinov2Config(**sizes, image_size=32, patch_size=4, initializer_range=0.2))
    network.embeddings.position_embeddings.data.zero_()
    network.save_pretrained(folder)
    return {"backbone": str(folder), "image_size": 32, "epochs": 3, "find_bursts": False}


def write_specks(root, counts, seed, nothing="empty", shuffled=False):
    """Return the left and top of each file's subject. `counts` start with the class `nothing`."""
    random, corners, classes = np.random.default_rng(seed), {}, [nothing, *STRIPES]
    for label, count in zip(classes, counts, strict=True):
        for number in range(count):
            path = root / label / f"{label}{seed}{number:03}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = random.normal(random.uniform(30, 60, 3), 12, (HEIGHT, WIDTH, 3))
            if (shown := random.choice(classes) if shuffled else label) != nothing:
                left, top = corners[path] = random.integers((WIDTH - SIDE, HEIGHT - SIDE))
                signs = np.resize([1, 1, -1, -1], SIDE)[:, None]
                pixels[top : top + SIDE, left : left + SIDE] = 160 + signs * STRIPES[shown]
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return corners
