"""Scientific images, against pixels worked out here from the arrays that were saved."""

import io
import itertools
import os
import sys
import tracemalloc

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.dataset import Dataset

from tailwise import TailwiseError, load_image
from tailwise.data.decoders import limits, tones
from tailwise.data.paths.locations import identify

RAMP = np.tile(np.linspace(0, 1, 32), (24, 1))
COLOUR = np.stack([RAMP, 1 - RAMP, np.tile(np.linspace(0, 1, 24), (32, 1)).T], -1)
GREY = np.stack([RAMP] * 3, -1)
RANGES = {
    **{"u1": (0, 255), "u2": (0, 4095), "u4": (10**9, 10**9 + 999), "u8": (0, 10**12)},
    **{"i1": (-128, 127), "i2": (-1000, 3000), "i4": (-(10**6), 10**6), "i8": (-(10**12), 0)},
    **{"f2": (0, 1), "f4": (-9, 3000), "f8": (1e12, 1e12 + 1)},
}


def off_by(path, expected):
    return np.abs(np.asarray(load_image(path)) - 255 * expected).max()


def stored(values, kind):
    low, high = RANGES[kind]
    scaled = low + values * (high - low)
    return (scaled if kind[0] == "f" else scaled.round()).astype(kind)


@pytest.mark.parametrize("kind", RANGES)
def test_every_combination_that_tifffile_writes(tmp_path, kind):
    readings = {
        "minisblack": (RAMP, GREY),
        "miniswhite": (RAMP, 1 - GREY),
        "rgb": (COLOUR, COLOUR),
        "separated": (np.dstack([COLOUR, 0 * RAMP]), 1 - COLOUR),
    }
    compressions = (None, "lzw", "zlib", "packbits", "zstd", "lzma")
    combinations = itertools.product(readings, "<>", compressions, ("contig", "separate"))
    for number, (reading, order, compression, planes) in enumerate(combinations):
        values, expected = readings[reading]
        if values.ndim == 2 and planes == "separate":
            continue
        inks = reading == "separated"
        samples = stored(values, kind)
        if inks and kind[0] == "u":
            samples = (values * (np.iinfo(kind).max * 0.9999999)).round().astype(kind)
        tifffile.imwrite(
            path := tmp_path / "a.tif",
            np.moveaxis(samples, 2, 0) if planes == "separate" else samples,
            photometric=reading,
            byteorder=order,
            compression=compression,
            planarconfig=planes if values.ndim == 3 else None,
            predictor=bool(compression and number % 3 == 0 and kind not in ("u8", "i8")),
            tile=(16, 16) if number % 5 == 0 else None,
            bigtiff=number % 7 == 0,
        )
        if inks and kind[0] != "u":
            with pytest.raises(TailwiseError, match="samples read as SEPARATED"):
                load_image(path)
        else:
            assert off_by(path, expected) <= 1.5, (reading, order, compression, planes, number)


@pytest.mark.parametrize("compression", [None, "lzw", "zstd"])
def test_bits_palettes_and_lossy_tiffs(tmp_path, compression):
    def written(samples, **how):
        tifffile.imwrite(tmp_path / "a.tif", samples, **{"compression": compression} | how)
        return tmp_path / "a.tif"

    assert off_by(written(RAMP > 0.5, photometric="minisblack"), GREY > 0.5) == 0
    assert off_by(written(RAMP > 0.5, photometric="miniswhite"), GREY < 0.5) == 0
    four_bits = written((RAMP * 15).round().astype("u1"), bitspersample=4, compression=None)
    assert off_by(four_bits, (GREY * 15).round() / 15) <= 1
    for kind, size in (("u1", 256), ("u2", 65536)):
        palette = np.zeros((3, size), "u2")
        palette[:, :32] = COLOUR[0].T * 65535
        indexed = written((RAMP * 31).round().astype(kind), photometric="palette", colormap=palette)
        assert off_by(indexed, COLOUR[:1]) <= 1
    for lossy in ("jpeg", "webp", "jpeg2000", "jpegxl", "png"):
        assert off_by(written(stored(COLOUR, "u1"), compression=lossy), COLOUR) < 25, lossy
    differences = np.asarray(Image.fromarray(stored(COLOUR, "u1")).convert("YCbCr"))
    assert off_by(written(differences, photometric="ycbcr", subsampling=(1, 1)), COLOUR) < 5


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
def test_a_fourth_band_is_opacity_only_if_it_says_so(tmp_path, kind):
    full = {"u1": 255, "u2": 65535, "f4": 1}[kind]
    shown = np.broadcast_to(np.arange(24)[:, None] != 12, RAMP.shape)
    samples = np.dstack([COLOUR * full, shown * full]).astype(kind)
    for extra in ("unspecified", "unassalpha", "assocalpha"):
        tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=[extra])
        expected = np.where(shown[..., None] | (extra == "unspecified"), COLOUR, 128 / 255)
        assert off_by(tmp_path / "a.tif", expected) <= 1.5


def test_twelve_bit_infrared_that_the_writer_called_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", stored(np.dstack([COLOUR, RAMP]), "u2"), photometric="rgb")
    assert off_by(tmp_path / "a.tif", COLOUR) <= 1


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    ("axes", "how"),
    [("CYX", "imagej"), ("TZCYX", "imagej"), ("CZYX", "ome"), ("ZCYX", "ome"), ("YXC", "shaped")],
)
def test_channels_become_colours(tmp_path, kind, axes, how):
    stack = np.zeros((2, 2, 3, 24, 32))
    stack[0, 0] = np.moveaxis(COLOUR, 2, 0)
    kept = stack[tuple(slice(None) if axis in axes else 0 for axis in "TZCYX")]
    samples = kept.transpose([[a for a in "TZCYX" if a in axes].index(axis) for axis in axes])
    flags = {} if how == "shaped" else {how: True}
    path = tmp_path / "a.tif"
    tifffile.imwrite(
        path, stored(samples, kind), photometric="minisblack", metadata={"axes": axes}, **flags
    )
    assert off_by(path, COLOUR) <= 1


@pytest.mark.parametrize("planes", [None, "contig"])
@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_two_and_five_bands(tmp_path, planes, kind):
    for colours, count in {(0, 1, 0): 2, (0, 1, 1): 5}.items():
        samples = np.dstack([*[0 * RAMP] * (count - 1), RAMP])
        tifffile.imwrite(tmp_path / "a.tif", stored(samples, kind), planarconfig=planes)
        assert off_by(tmp_path / "a.tif", GREY * colours) <= 1


def test_a_dim_channel_shows_and_missing_data_takes_no_contrast(tmp_path):
    channels = np.stack([RAMP * 60000, RAMP[:, ::-1] * 300]).astype("u2")
    tifffile.imwrite(tmp_path / "a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    assert off_by(tmp_path / "a.tif", COLOUR * (1, 1, 0)) <= 1.5
    heights = np.where(np.arange(24)[:, None] < 9, -9999, RAMP).astype("f4")
    tifffile.imwrite(tmp_path / "a.tif", heights, extratags=[(42113, "s", 0, "-9999")])
    assert off_by(tmp_path / "a.tif", GREY * (heights >= 0)[..., None]) <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_upright(tmp_path, orientation):
    flips = [COLOUR, COLOUR[:, ::-1], COLOUR[::-1, ::-1], COLOUR[::-1]]
    turned = [*flips, *(flipped.swapaxes(0, 1) for flipped in flips)][orientation - 1]
    tag = (274, "H", 1, orientation)
    tifffile.imwrite(tmp_path / "a.tif", stored(turned, "u2"), photometric="rgb", extratags=[tag])
    assert off_by(tmp_path / "a.tif", COLOUR) <= 1


@pytest.mark.parametrize(
    ("samples", "how", "reason"),
    [
        (RAMP.astype("c8"), {}, "complex"),
        (np.zeros((24, 32, 13), "u2"), {"planarconfig": "contig"}, "13 channels"),
        (stored(RAMP, "u2"), {"photometric": "cfa"}, "CFA"),
        (stored(COLOUR, "u2"), {"photometric": "cielab"}, "CIELAB"),
    ],
)
def test_other_tiffs_are_skipped_with_their_kind(tmp_path, samples, how, reason):
    tifffile.imwrite(tmp_path / "a.tif", samples, **how)
    with pytest.raises(TailwiseError, match=f"a TIFF of .*{reason}"):
        load_image(tmp_path / "a.tif")


def test_a_deep_tiff_that_is_cut_short_or_too_large(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", stored(RAMP, "f8"))
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_UNPACKED_BYTES", 8 * RAMP.size - 1)
        with pytest.raises(TailwiseError, match="unpacked"):
            load_image(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(TailwiseError, match="damaged"):
        load_image(path)


def test_stretching_makes_no_copy_of_a_large_image(monkeypatch):
    monkeypatch.setattr(tones, "_PIXELS_PER_STRIP", 10_000)
    samples = np.tile(np.arange(1000, dtype="u2"), (1000, 1))
    tracemalloc.start()
    tones.stretched(samples.__getitem__, (1000, 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 4


@given(st.integers(3, 65535), st.integers(0, 99))
def test_stretching_by_strips_is_stretching_between_percentiles(most, seed):
    samples = np.random.default_rng(seed).integers(0, most, (50, 90), "u2")
    low, high = np.percentile(samples, (0.1, 99.9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tones, "_PIXELS_PER_STRIP", 300)
        found = np.asarray(tones.stretched(samples.__getitem__, (90, 50)))
    assert np.abs(found - 255 * ((samples - low) / (high - low)).clip(0, 1)).max() < 0.501


@pytest.mark.parametrize("suffix", ["heic", "avif", "jp2"])
def test_dim_deep_colour_is_stretched(tmp_path, suffix):
    dim, path = GREY * 0.05 + 0.01, tmp_path / f"a.{suffix}"
    if suffix == "heic":
        picture = pillow_heif.from_bytes("RGB;16", (32, 24), (dim * 65535).astype("u2").tobytes())
        picture.save(path, quality=-1, chroma=444)
    elif suffix == "avif":
        path.write_bytes(imagecodecs.avif_encode((dim * 4095).astype("u2"), bitspersample=12))
    else:
        path.write_bytes(imagecodecs.jpeg2k_encode((dim * 65535).astype("u2")))
    assert off_by(path, GREY) < 12
    assert identify(str(path)).key != identify(str(path)).digest


def test_only_the_kinds_with_a_new_decoder_get_a_new_key(tmp_path):
    plain = Image.fromarray(stored(COLOUR, "u1"))
    for suffix in ("tif", "png", "jpg", "heic", "avif", "jp2"):
        plain.save(tmp_path / f"a.{suffix}")
    tifffile.imwrite(tmp_path / "b.tif", stored(COLOUR, "u1"), compression="lzw")
    Image.fromarray(stored(RAMP, "u2")).save(tmp_path / "b.png")
    assert all(len(set(identify(str(file)))) == 1 for file in tmp_path.iterdir())
    tifffile.imwrite(tmp_path / "b.tif", stored(RAMP, "u1"), photometric="miniswhite")
    assert len(set(identify(str(tmp_path / "b.tif")))) == 2


def dicom(path, samples, reading="MONOCHROME2", syntax=None, **header):
    file = Dataset()
    file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    file.set_pixel_data(samples, reading, 8 * samples.itemsize)
    file.update(header)
    if syntax == pydicom.uid.RLELossless:
        file.compress(syntax)
    elif syntax:
        file.file_meta.TransferSyntaxUID = syntax
    file.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    "syntax", [None, pydicom.uid.RLELossless, pydicom.uid.DeflatedExplicitVRLittleEndian]
)
def test_dicom_is_rescaled_windowed_and_inverted(tmp_path, syntax):
    samples = stored(RAMP, "i2")
    units = np.stack([2.0 * samples - 1024] * 3, -1)
    header = {"RescaleSlope": 2, "RescaleIntercept": -1024, "syntax": syntax}
    header |= {"WindowCenter": [40, 9], "WindowWidth": [1400, 9]}
    linear = ((units - 39.5) / 1399 + 0.5).clip(0, 1)
    assert off_by(dicom(tmp_path / "a", samples, **header), linear) <= 1
    assert off_by(dicom(tmp_path / "a", samples, "MONOCHROME1", **header), 1 - linear) <= 1
    sigmoid = dicom(tmp_path / "a", samples, VOILUTFunction="SIGMOID", **header)
    assert off_by(sigmoid, 1 / (1 + np.exp(-4 * (units - 40) / 1400))) <= 1


def test_dicom_with_no_window_with_frames_with_a_table_and_in_colour(tmp_path):
    path = tmp_path / "a.dcm"
    assert off_by(dicom(path, stored(np.stack([RAMP, 1 - RAMP]), "u2")), GREY) <= 1
    assert off_by(dicom(path, stored(RAMP / 2, "u1")), GREY / 2) <= 1
    assert off_by(dicom(path, stored(COLOUR, "u1"), "RGB"), COLOUR) <= 1
    table, window, shared = Dataset(), Dataset(), Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", [257 * (255 - value) for value in range(256)])
    assert off_by(dicom(path, stored(RAMP, "u1"), VOILUTSequence=[table]), 1 - GREY) <= 1
    window.WindowCenter, window.WindowWidth = 4096, 8192
    shared.FrameVOILUTSequence = [window]
    enhanced = dicom(path, stored(RAMP, "u2"), SharedFunctionalGroupsSequence=[shared])
    assert off_by(enhanced, GREY / 2) <= 1


def test_missing_dicom_support_names_the_extra(tmp_path, monkeypatch):
    path = dicom(tmp_path / "a.dcm", stored(RAMP, "u2"))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(TailwiseError, match="'dicom' extra"):
        load_image(path)
    monkeypatch.undo()  # as installing it would
    assert off_by(path, GREY) <= 1


@pytest.mark.parametrize("how", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_needs_every_pixel_but_not_its_end_marker(tmp_path, how):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), "u1")
    Image.fromarray(noise).save(encoded := io.BytesIO(), "JPEG", **how)
    whole, path = encoded.getvalue(), tmp_path / "a.jpg"
    expected = np.asarray(Image.open(encoded)) / 255
    for content in (whole[:-2], whole[:-1], whole + b"\0\0\0\x18ftypmp42" + noise.tobytes()):
        path.write_bytes(content)
        assert off_by(path, expected) < 0.01
    markers = (whole.rfind(marker) for marker in (b"\xff\xc4", b"\xff\xd0"))
    for end in (len(whole) // 2, len(whole) - 20, *(at for at in markers if at > 700)):
        path.write_bytes(whole[:end])
        with pytest.raises(TailwiseError, match="damaged"):
            load_image(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no pipes")
def test_a_pipe_or_a_device_is_never_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "device.jpg").symlink_to(os.devnull)
    for path in tmp_path.iterdir():
        with pytest.raises(TailwiseError, match="not a file"):
            load_image(path)
        with pytest.raises(OSError, match="not a file"):
            identify(str(path))
