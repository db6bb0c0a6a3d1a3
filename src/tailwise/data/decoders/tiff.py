"""TIFFs that are not plain 8-bit, through tifffile."""

import logging
import math
from typing import IO, Any

import numpy as np
from PIL import Image, ImageChops

from tailwise.data.decoders import tones
from tailwise.data.decoders.limits import Refused, check_size
from tailwise.data.decoders.tones import Samples

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_PREMULTIPLIED, _ALPHA = 1, 2
_ORIENTATION, _NO_DATA = 274, 42113
_JPEG = (6, 7)
# None, fax, LZW, JPEG, Deflate and PackBits: what every build of Pillow has.
_USUAL_COMPRESSIONS = (1, 2, 3, 4, 5, *_JPEG, 8, 32773, 32946)
_COLOURS = {_BLACK_IS_ZERO: 1, _PALETTE: 1, _RGB: 3, _CMYK: 4, _YCBCR: 3, _LAB: 3}
# The order of ImageJ's composite view: red, green, blue, grey, cyan, magenta, yellow.
_CHANNEL_COLOURS = ((0,), (1,), (2,), (0, 1, 2), (1, 2), (0, 2), (0, 1))
_MOST_LAST_AXIS = 16

# It logs each oddity of a file, and a file that cannot be read is listed with its reason.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_plain(file: IO[bytes]) -> bool:
    try:
        with _opened(file) as tiff:
            page = tiff.pages.first
            if page.compression not in _USUAL_COMPRESSIONS or tiff.is_bigtiff:
                return False
            if page.imagedepth > 1 or page.sampleformat != 1 or page.is_reduced:
                return False
            if (tiff.flags - {"uniform"}) and _channel_axis(tiff.series[0]) is not None:
                return False
            if page.bitspersample == 1:
                return bool(page.samplesperpixel == 1 and page.photometric <= _PALETTE)
            extra = page.samplesperpixel - _COLOURS.get(page.photometric, -1)
            alpha = page.photometric in (_BLACK_IS_ZERO, _RGB) and page.extrasamples == (_ALPHA,)
            return bool(
                page.bitspersample == 8
                and extra == alpha
                and (page.planarconfig == 1 or page.samplesperpixel == 1)
                and (page.photometric != _YCBCR or page.subsampling != (1, 1))
                and (page.predictor == 1 or page.compression in (5, 8, 32946))
            )
    except Exception:  # Pillow may still read it, or will say why not
        return True


def decode(file: IO[bytes]) -> Image.Image:
    """The first frame, upright, with its channels as colours."""
    with _opened(file) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        if page.dtype is None or page.dtype.kind not in "buif":
            kind = getattr(page.sampleformat, "name", "unsigned").lower()
            raise Refused(f"a TIFF of {page.bitspersample}-bit {kind} samples; save it as 16-bit")
        axis = _channel_axis(series)
        if axis is None:
            image = _picture(_planes(tiff, series, None)[0], page)
        else:
            _check_channels(series.shape[axis])
            channels = [_picture(plane, page) for plane in _planes(tiff, series, axis)]
            image = _composite(channels)
        return tones.upright(image, page.tags.valueof(_ORIENTATION, 1))


def _opened(file: IO[bytes]) -> Any:
    import tifffile

    file.seek(0)
    # An OME file may name others, but stored features are keyed by this one's bytes.
    return tifffile.TiffFile(file, name="image.tif", _multifile=False)


def _channel_axis(series: Any) -> int | None:
    if series.keyframe.samplesperpixel > 1:
        return None
    if "C" in series.axes:
        return int(series.axes.index("C")) if series.sizes["channel"] > 1 else None
    # tifffile saves an array of height x width x channels as many narrow pages.
    *others, last = series.shape
    return 2 if series.axes == "QYX" and last <= _MOST_LAST_AXIS and last < min(others) else None


def _planes(tiff: Any, series: Any, axis: int | None) -> list[Samples]:
    """Each channel of the first frame, as height x width x samples."""
    page, count = series.keyframe, 1 if axis is None else series.shape[axis]
    step = 1 if axis is None else math.prod(series.shape[axis + 1 :]) // page.size
    if not step or len(series) <= (count - 1) * step:  # the channels are not pages of their own
        check_size(series.size // count, count * page.dtype.itemsize)
        channels = np.moveaxis(series.asarray(), axis or 0, 0)
        return [c[(0,) * (c.ndim - 2)][..., None] for c in channels]
    depth = page.imagedepth * page.samplesperpixel * page.dtype.itemsize
    check_size(page.imagewidth * page.imagelength, count * depth)
    planes = []
    for part in (series[channel * step] for channel in range(count)):
        ends = map(sum, zip(part.dataoffsets, part.databytecounts, strict=True)) if part else ()
        if not 0 < max(ends, default=0) <= tiff.filehandle.size:
            raise Refused("damaged (the TIFF lacks some of its pixels)")
        try:
            samples = part.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        except (ValueError, NotImplementedError, ImportError) as error:
            name = getattr(page.compression, "name", page.compression)
            raise Refused(
                f"a TIFF with compression {name} that does not decode ({error})"
            ) from error
        planes.append(samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1))
    return planes


def _picture(samples: Samples, page: Any) -> Image.Image:
    reading, size = page.photometric, (samples.shape[1], samples.shape[0])
    if reading == _YCBCR and page.compression in _JPEG and page.planarconfig == 1:
        reading = _RGB  # the JPEG decoder has converted it
    bands = 1 if reading == _WHITE_IS_ZERO else _COLOURS.get(reading, 0)
    whole_numbers = samples.dtype.kind in "bu"
    if not 0 < bands <= samples.shape[2] or (reading > _RGB and not whole_numbers):
        raise _unknown(page)
    extras = samples.shape[2] - bands
    alpha = _opacity(samples[..., bands], page) if extras else None
    if reading == _PALETTE:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        image = tones.scaled(lambda rows: colours.take(samples[rows, :, 0], 0), size, 0, 255)
    elif reading > _PALETTE:
        image = _converted(samples, reading, page)
    elif bands == 1 and extras and alpha is None:
        _check_channels(samples.shape[2])
        if samples.shape[2] == 3:  # as map software saves deep colour
            image = _toned(samples, page)
        else:
            image = _composite([_toned(band, page) for band in np.moveaxis(samples, 2, 0)])
    else:
        colour = samples[..., :3] if bands == 3 else samples[..., 0]
        multiplied = alpha is not None and page.extrasamples[0] == _PREMULTIPLIED
        image = _toned(colour, page, samples[..., bands] if multiplied else None)
    if reading == _WHITE_IS_ZERO:
        image = ImageChops.invert(image)
    if alpha is not None:
        image.putalpha(alpha)
    return image


def _toned(samples: Samples, page: Any, multiplied_by: Samples | None = None) -> Image.Image:
    size = (samples.shape[1], samples.shape[0])
    shallow = samples.dtype.kind in "bu" and samples.dtype.itemsize == 1

    def rows(strip: slice) -> Samples:
        values = samples[strip]
        if _NO_DATA in page.tags and not shallow:
            values = np.where(values == page.nodata, np.nan, values)
        if multiplied_by is None:
            return values
        opacity = multiplied_by[strip] / _full_scale(page)
        return np.asarray((values.T / np.where(opacity > 0, opacity, np.nan).T).T)

    return (
        tones.scaled(rows, size, 0, _full_scale(page)) if shallow else tones.stretched(rows, size)
    )


def _opacity(band: Samples, page: Any) -> Image.Image | None:
    """Writers call any fourth band alpha. It is one only if something in it is mostly opaque."""
    full = _full_scale(page)
    if page.extrasamples[:1] in ((_PREMULTIPLIED,), (_ALPHA,)) and full / 2 < band.max() <= full:
        return tones.scaled(band.__getitem__, (band.shape[1], band.shape[0]), 0, full)
    return None


def _converted(samples: Samples, reading: int, page: Any) -> Image.Image:
    """Inks and colour differences have a fixed scale, so they are not stretched."""
    if reading == _LAB:
        raise _unknown(page)
    size, full = (samples.shape[1], samples.shape[0]), _full_scale(page)
    bands = np.moveaxis(samples, 2, 0)[: _COLOURS[reading]]
    parts = [tones.scaled(band.__getitem__, size, 0, full) for band in bands]
    return Image.merge("CMYK" if reading == _CMYK else "YCbCr", parts).convert("RGB")


def _composite(channels: list[Image.Image]) -> Image.Image:
    bands = [Image.new("L", channels[0].size)] * 3
    for channel, colour in zip(channels, _CHANNEL_COLOURS, strict=False):
        for band in colour:
            bands[band] = ImageChops.lighter(bands[band], channel.convert("L"))
    return Image.merge("RGB", bands)


def _full_scale(page: Any) -> float:
    if page.dtype.kind == "f":
        return 1.0
    return float(2 ** (int(np.max(page.bitspersample)) - (page.dtype.kind == "i")) - 1)


def _check_channels(count: int) -> None:
    if count > len(_CHANNEL_COLOURS):
        raise Refused(f"a TIFF of {count} channels; save {len(_CHANNEL_COLOURS)} or fewer")


def _unknown(page: Any) -> Refused:
    name = getattr(page.photometric, "name", page.photometric)
    return Refused(f"a TIFF of {page.dtype} samples read as {name}; save it as RGB or greyscale")
