"""Predict from image files with an exported model, using only onnxruntime, Pillow and NumPy.

    python examples/onnx_predict.py model.onnx photo.jpg ...

The steps match tailwise's own for 8-bit images and deep greyscale. 16-bit colour files need
`tailwise.load_image`, since Pillow drops their low bits.
"""

import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def prepare(path, about):
    """An image file as height x width x 3 bytes. `about` is the model's metadata."""
    size, grey = int(about["image_size"]), (int(about["background"]),) * 3
    with open(path, "rb") as file, Image.open(file) as stored:
        stored.draft(None, (int(about["jpeg_draft_side"]),) * 2)
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, np.float32)
        low, high = np.percentile(values, (0.1, 99.9)).tolist()
        if low == high:
            low, high = values.min(), values.max()
        values = ((values - low) * (255 / (high - low or 1))).clip(0, 255)
        image = Image.fromarray(values.round().astype(np.uint8))
    layer, image = image.convert("RGBA"), Image.new("RGB", image.size, grey)
    image.paste(layer, mask=layer)

    if about["resize"] == "none":  # the model finds the subject and cuts it out
        return np.asarray(image)
    if about["resize"] == "center-crop":
        half, (x, y) = float(about["center_crop"]) * min(image.size) / 2, np.divide(image.size, 2)
        box = (x - half, y - half, x + half, y + half)
        return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box))
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    square = Image.new("RGB", (size, size), grey)
    corner = ((size - width) // 2, (size - height) // 2)
    square.paste(image.resize((width, height), Image.Resampling.BICUBIC), corner)
    return np.asarray(square)


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    about = session.get_modelmeta().custom_metadata_map
    classes = json.loads(about["classes"])
    for path in sys.argv[2:]:
        inputs = {"images": prepare(path, about)[None]}
        (choice,), (confidence,) = session.run(["probabilities", "confidence"], inputs)
        answer = choice.argmax()
        best = {"predicted": classes[answer], "confidence": float(confidence[answer])}
        print(json.dumps({"path": path, **best}))
