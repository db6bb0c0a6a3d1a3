"""Made-up camera traps: cards of JPEG files with capture times, and a run that knows them."""

import zlib
from datetime import datetime, timedelta

import numpy as np
from helpers import QUICK, picture
from PIL import ExifTags
from shortcuts import train_only

DAWN = datetime(2024, 5, 31, 6)
CLASSES = {"empty": 60, "deer": 40, "fox": 20}


def write_card(folder, frames, serial="", zone=None, prefix="IMG"):
    """`frames` pairs what each shows with its seconds after DAWN, or with None."""
    folder.mkdir(parents=True, exist_ok=True)
    random, files = np.random.default_rng(zlib.crc32(f"{folder.name}{prefix}".encode())), []
    for number, (label, seconds) in enumerate(frames, 1):
        image = picture(label, random, noise=15)
        exif = image.getexif()
        if seconds is not None:
            details, tags = exif.get_ifd(ExifTags.IFD.Exif), ExifTags.Base
            details[tags.DateTimeOriginal] = f"{DAWN + timedelta(seconds=seconds):%Y:%m:%d %T}"
            details[tags.BodySerialNumber] = serial
            if zone:
                details[tags.OffsetTimeOriginal] = zone
        files.append(folder / f"{prefix}_{number:04}.JPG")
        image.save(files[-1], quality=95, exif=exif)
    return files


def trigger(start, *labels):
    return [(label, start + second) for second, label in enumerate(labels)]


def train_on_cards(root, **options):
    for label, count in CLASSES.items():
        write_card(root / "data" / label, [(label, None)] * count)
    train_only(root / "data", root / "run", **QUICK | options)
    return root / "run"
