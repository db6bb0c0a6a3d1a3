import base64
import io

import numpy as np
from PIL import Image

from tailwise.answers.records import SUBJECT_FIELDS
from tailwise.report.thumbnails import thumbnails


def red_share(path, box):
    row = {"path": path} | dict(zip(SUBJECT_FIELDS, box, strict=True))
    (source,) = thumbnails([path], 100, 10**6, [row]).values()
    with Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))) as picture:
        return (np.asarray(picture)[..., :2] @ [1, -1] > 150).mean()


def test_a_small_subject_is_enlarged_even_in_a_photo_that_is_decoded_small(tmp_path):
    photo = Image.new("RGB", (2000, 1600), "darkgreen")
    photo.paste("red", (1800, 0, 2000, 200))
    photo.save(path := str(tmp_path / "photo.jpg"))
    assert red_share(path, ["1800", "0", "200", "200"]) > 0.4
    assert 0 < red_share(path, [""] * 4) < 0.02
