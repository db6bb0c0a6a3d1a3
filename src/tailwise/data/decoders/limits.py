"""How large an image may be, judged from its header."""

MAX_PIXELS = 250_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
TOO_MANY_PIXELS = f"more than the limit of {MAX_PIXELS // 10**6} megapixels; shrink or tile it"


class Refused(Exception):
    """A file that is not read. The message is the reason that the user sees."""


def check_size(pixels: int, bytes_per_pixel: int = 1) -> None:
    if pixels > MAX_PIXELS:
        raise Refused(TOO_MANY_PIXELS)
    if pixels * bytes_per_pixel > MAX_UNPACKED_BYTES:
        raise Refused(
            f"more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB unpacked; shrink or tile it"
        )
