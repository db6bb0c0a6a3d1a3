"""Large photos and a long clip, made from small real ones."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageChops

_GRAIN = 9  # levels of noise, which make a 12-megapixel file about as large as a camera's


def _grain(size):
    noise = np.random.default_rng(0).integers(0, _GRAIN, size[::-1], np.uint8)
    return Image.fromarray(noise).convert("RGB")


def write_photos(files, folder, size=None):
    """Copy photos into class folders, enlarged to `size` if that is given."""
    grain = size and _grain(size)

    def write(file):
        target = folder / file.parent.name / f"{file.parent.parent.name}-{file.name}"
        if target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = folder.with_name(f"{folder.name}-{file.parent.name}-{target.name}")
        if size:
            large = Image.open(file).convert("RGB").resize(size, Image.Resampling.BILINEAR)
            ImageChops.add(large, grain).save(scratch, "JPEG", quality=90)
        else:
            scratch.write_bytes(file.read_bytes())
        scratch.replace(target)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, files))


def write_pan(photo, target, seconds, size=(1920, 1080), rate=30):
    """Write a slow pan over a photo in H.264, with the encoder's usual spacing of key frames."""
    import av

    if target.exists():
        return
    frames, (width, height) = seconds * rate, size
    wide = (width + frames, height)
    scene = ImageChops.add(Image.open(photo).convert("RGB").resize(wide), _grain(wide))
    scratch = target.with_name(f"unfinished-{target.name}")
    with av.open(str(scratch), "w") as clip:
        stream = clip.add_stream("libx264", rate, {"preset": "superfast", "b": "8M"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        for left in range(frames):
            frame = av.VideoFrame.from_image(scene.crop((left, 0, left + width, height)))
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode())
    scratch.replace(target)
