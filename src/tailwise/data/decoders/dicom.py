"""DICOM through pydicom, shown as its header says (DICOM PS3.3, section C.11)."""

import warnings
from importlib import import_module
from typing import IO, Any

import numpy as np
from PIL import Image, ImageChops

from tailwise.data.decoders import tones
from tailwise.data.decoders.limits import Refused, check_size
from tailwise.data.decoders.tones import Samples

# It warns of every header value that bends the standard, as most scanners' do.
warnings.filterwarnings("ignore", module="pydicom")


def decode(file: IO[bytes]) -> Image.Image:
    """The first frame."""
    header = _header(file)
    pixels = import_module("pydicom.pixels")

    if "Rows" not in header:
        raise Refused("a DICOM file that holds no image")
    size = (header.Columns, header.Rows)
    check_size(size[0] * size[1], header.SamplesPerPixel * header.BitsAllocated // 8)
    syntax = header.file_meta.TransferSyntaxUID
    try:
        if not pixels.get_decoder(syntax).is_available:
            raise Refused(f"a DICOM file in {syntax.name}, which needs: pip install python-gdcm")
    except NotImplementedError as error:
        raise Refused(f"a DICOM file in {syntax.name}; save it uncompressed") from error
    file.seek(0)
    if syntax.is_deflated:  # its frames cannot be read one by one
        samples = pixels.pixel_array(_header(file, with_pixels=True), index=0)
    else:
        samples = pixels.pixel_array(file, index=0)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(samples, header)[..., :3]
        return tones.scaled(colours.__getitem__, size, 0, 255 if colours.max() < 256 else 65535)
    if samples.ndim == 3:
        deep = samples.dtype != np.uint8
        return tones.stretched(samples.__getitem__, size) if deep else Image.fromarray(samples)
    image = _grey(samples, header, size)
    return ImageChops.invert(image) if header.PhotometricInterpretation == "MONOCHROME1" else image


def patient(file: IO[bytes]) -> str:
    """Empty if the header has no patient or cannot be read, which decoding reports."""
    try:
        return str(_header(file).get("PatientID") or "").strip()
    except Exception:
        return ""


def _header(file: IO[bytes], with_pixels: bool = False) -> Any:
    try:
        import pydicom
    except ImportError as error:
        raise Refused("DICOM needs the 'dicom' extra: pip install pydicom") from error
    return pydicom.dcmread(file, stop_before_pixels=not with_pixels)


def _grey(samples: Samples, header: Any, size: tuple[int, int]) -> Image.Image:
    pixels = import_module("pydicom.pixels")

    rescale = _for_first_frame(header, "PixelValueTransformationSequence")
    window = _for_first_frame(header, "FrameVOILUTSequence")

    def rows(strip: slice) -> Samples:
        return np.asarray(pixels.apply_modality_lut(samples[strip], rescale))

    centre, width = (_first(window.get(name)) for name in ("WindowCenter", "WindowWidth"))
    if centre is not None and width:
        shape = window.get("VOILUTFunction")
        if shape == "SIGMOID":
            return tones.scaled(lambda s: np.tanh(2 * (rows(s) - centre) / width), size, -1, 1)
        low = centre - width / 2
        span = width if shape == "LINEAR_EXACT" else max(width - 1, 1e-3)
        return tones.scaled(rows, size, low, low + span)
    if window.get("VOILUTSequence"):
        most = 2 ** window.VOILUTSequence[0].LUTDescriptor[2] - 1
        return tones.scaled(
            lambda s: pixels.apply_voi(rows(s).round().astype(np.int32), window), size, 0, most
        )
    if samples.dtype == np.uint8 and np.array_equal(rows(slice(None)), samples):
        return tones.scaled(rows, size, 0, 2**header.BitsStored - 1)
    return tones.stretched(rows, size)


def _for_first_frame(header: Any, name: str) -> Any:
    """Enhanced multi-frame files keep these values in functional groups."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if header.get(groups) and (found := header.get(groups)[0].get(name)):
            return found[0]
    return header


def _first(value: Any) -> float | None:
    return None if value in (None, "") else float(np.ravel(value)[0])
