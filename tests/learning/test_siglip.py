import numpy as np
import torch
from PIL import Image

from tailwise.learning.backbones import siglip


def test_names_find_their_pictures_and_are_stored(hub, monkeypatch):
    hub(siglip.NAME)
    colours = ["red", "green", "blue"]
    vectors = siglip.text_vectors([f"A_{colour}_wall" for colour in colours])
    pixels = np.stack([np.asarray(Image.new("RGB", (224, 224), colour)) for colour in colours])
    with torch.no_grad():
        images = siglip.image_tower().eval()(torch.from_numpy(pixels).permute(0, 3, 1, 2)).numpy()
    assert (images @ vectors.T).argmax(1).tolist() == [0, 1, 2]
    monkeypatch.setattr(siglip, "_encode", None)
    assert np.allclose(siglip.text_vectors(["a blue wall"]), vectors[2:])
