import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tailwise import TailwiseError, load_image
from tailwise.data import images

RAMP = np.tile(np.linspace(0, 1, 256), (8, 1))


def decoded(path):
    return np.asarray(load_image(path)).astype(int)


def png(width, height, depth, colour_type, rows):
    """Pillow can write neither 16-bit colour nor a header that lies."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    upright = np.arange(0, 240, 40, dtype=np.uint8).reshape(2, 3).repeat(8, 0).repeat(8, 1)
    flips = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored = [*flips, *(flipped.T for flipped in flips)][orientation - 1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(path := tmp_path / f"a{suffix}", exif=exif, lossless=True)
    assert np.abs(decoded(path)[..., 0] - upright).mean() < 1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("16.png", (RAMP * 65535).astype(np.uint16)),
        ("16.tif", (RAMP * 65535).astype(">u2")),
        ("12.tif", (RAMP * 4095).astype(np.uint16)),
        ("32.tif", (RAMP * 1e6 - 500).astype(np.int32)),
        ("unit.tif", RAMP.astype(np.float32)),
        (
            "gaps.tif",
            np.where(np.eye(8, 256) * (RAMP == 0), np.nan, RAMP * 3e3 - 9).astype(np.float32),
        ),
    ],
)
def test_deep_images_keep_their_contrast(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert np.abs(decoded(tmp_path / name)[..., 1] - 255 * RAMP).max() <= 1


def test_twelve_bit_colour_keeps_its_contrast(tmp_path):
    colour = np.stack([RAMP, 1 - RAMP, RAMP / 2], -1)
    rows = [row.tobytes() for row in (colour * 4095).astype(">u2")]
    (tmp_path / "a.png").write_bytes(png(256, 8, 16, 2, rows))
    assert np.abs(decoded(tmp_path / "a.png") - 255 * colour).max() <= 1


@pytest.mark.parametrize(("kind", "channels"), [(6, 3), (4, 1)])
def test_twelve_bits_with_transparency(tmp_path, kind, channels):
    opaque = np.broadcast_to(np.arange(8)[:, None] > 0, RAMP.shape)
    values = np.stack([*[RAMP * 4095] * channels, 65535 * opaque], -1).astype(">u2")
    (tmp_path / "a.png").write_bytes(png(256, 8, 16, kind, [row.tobytes() for row in values]))
    assert (
        np.abs(decoded(tmp_path / "a.png")[..., 0] - np.where(opaque, 255 * RAMP, 128)).max() <= 1
    )


def test_twelve_bits_in_a_sixteen_bit_ppm(tmp_path):
    colour = np.stack([RAMP, 1 - RAMP, RAMP / 2], -1)
    (tmp_path / "a.ppm").write_bytes(b"P6 256 8 65535\n" + (colour * 4095).astype(">u2").tobytes())
    assert np.abs(decoded(tmp_path / "a.ppm") - 255 * colour).max() <= 1


def test_a_hot_pixel_blanks_nothing_and_a_lone_spot_still_shows(tmp_path):
    dim, dark = (100 + 300 * RAMP).astype(np.uint16), np.zeros(RAMP.shape, np.uint16)
    dim[0, -1] = dark[0, -1] = 65535
    Image.fromarray(dim).save(tmp_path / "dim.tif")
    Image.fromarray(dark).save(tmp_path / "dark.tif")
    assert np.abs(decoded(tmp_path / "dim.tif")[..., 0] - 255 * RAMP).max() <= 2
    assert decoded(tmp_path / "dark.tif")[0, -2:, 0].tolist() == [0, 255]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_black_and_white_both_show_on_transparency(tmp_path, mode):
    image = Image.fromarray(np.array([[[0, 0, 0, 255], [255] * 4, [0, 0, 0, 0]]], np.uint8))
    image.convert(mode).save(tmp_path / "a.png")
    assert decoded(tmp_path / "a.png")[0].tolist() == [[0] * 3, [255] * 3, [128] * 3]


@pytest.mark.parametrize("mode", ["CMYK", "L", "1"])
def test_other_modes_become_rgb(tmp_path, mode):
    Image.fromarray(np.array([[0, 255]], np.uint8)).convert(mode).save(tmp_path / "a.tif")
    assert decoded(tmp_path / "a.tif").tolist() == [[[0] * 3, [255] * 3]]


@pytest.mark.parametrize("suffix", [".gif", ".tif", ".png"])
def test_the_first_frame(tmp_path, suffix):
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    red.save(tmp_path / f"a{suffix}", save_all=True, append_images=[blue])
    assert decoded(tmp_path / f"a{suffix}")[0, 0].tolist() == [255, 0, 0]


def test_damaged_files_are_named_with_their_reason(tmp_path):
    Image.effect_noise((200, 200), 60).save(tmp_path / "half.jpg")
    whole = (tmp_path / "half.jpg").read_bytes()
    contents = {"damaged": whole[: len(whole) // 2], "empty": b"", "not an image": b"%!PS-Adobe"}
    for reason, content in contents.items():
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(TailwiseError, match=rf"a\.jpg: {reason}"):
            load_image(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [16000, 100000])
def test_too_many_pixels_is_refused_from_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png(side, side, 8, 2, []))
    with pytest.raises(TailwiseError, match="250 megapixels"):
        load_image(tmp_path / "a.png")


def test_missing_heic_support_names_the_extra(tmp_path, monkeypatch):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.heic")
    monkeypatch.setattr(images, "PILLOW_FORMATS", ["JPEG"])
    with pytest.raises(TailwiseError, match="'heic' extra"):
        load_image(tmp_path / "a.heic")
    monkeypatch.undo()  # as installing it would
    assert load_image(tmp_path / "a.heic").size == (64, 64)


def test_a_large_jpeg_is_decoded_small(tmp_path):
    Image.new("RGB", (4000, 3000)).save(tmp_path / "a.jpg")
    assert load_image(tmp_path / "a.jpg", images.draft_side(224)).size == (1000, 750)


def test_an_object_at_the_end_of_a_long_image_is_kept():
    image = Image.new("RGB", (400, 100))
    image.paste("red", (360, 30, 400, 70))
    assert images.load_pixels(image, 40)[:, 20, 38].tolist() == [255, 0, 0]
    assert images.load_pixels(image, 40, "center-crop").max() == 0
    assert images.load_pixels(Image.new("RGB", (5000, 1)), 40).shape == (3, 40, 40)


def test_real_files_of_every_format(real_data):
    root = real_data("image-formats")
    files = [f for f in root.rglob("*.*") if not f.name.startswith(("LICENSE", "PngSuite."))]
    assert len(files) > 100
    assert {load_image(file).mode for file in files} == {"RGB"}
    upright = decoded(root / "exif-orientation/Portrait_1.jpg")
    for number in range(2, 9):
        assert (
            np.abs(decoded(root / f"exif-orientation/Portrait_{number}.jpg") - upright).mean() < 3
        )
