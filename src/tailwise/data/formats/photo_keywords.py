"""The keywords that digiKam, Lightroom, Bridge and Windows keep in a photo or beside it."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, ImageFile, IptcImagePlugin

from tailwise.data.formats.marks import Mark
from tailwise.data.formats.sidecar import MAX_BYTES
from tailwise.data.images import open_with_pillow
from tailwise.data.manifest import clean_text
from tailwise.data.paths.locations import Location, open_image
from tailwise.data.paths.walking import Parts
from tailwise.data.tables.text_tables import LABEL_NAMES, plain
from tailwise.data.tables.xml_text import BadXml, parse_xml

ALL = "keywords"  # as --label-column, in place of one branch
# Each with what separates its levels. The last repeats the others, without their hierarchy.
_XMP_LISTS = (
    ("{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject", "|"),
    ("{http://www.digikam.org/ns/1.0/}TagsList", "/"),
    ("{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP", "/"),
    ("{http://purl.org/dc/elements/1.1/}subject", "|"),
)
_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_IPTC_KEYWORDS = (2, 25)

Keyword = tuple[str, ...]  # from its widest parent down to itself
Tagged = dict[Parts, list[Keyword]]


def keywords_of(image: Path, sidecar: Path | None) -> list[Keyword]:
    """An .xmp file overrules the image. Metadata that cannot be read has no keywords."""
    with suppress(OSError, ValueError, LookupError):
        if sidecar and sidecar.is_file() and sidecar.stat().st_size <= MAX_BYTES:
            return _in_xmp(sidecar.read_bytes()) or keywords_of(image, None)
    with (
        suppress(Exception),  # the decoder says what is wrong with a damaged file
        open_image(Location(str(image))) as file,
        open_with_pillow(file) as photo,
    ):
        return _in_xmp(photo.info.get("xmp", b"")) or _in_older_fields(photo)
    return []


def branches_of(tagged: Tagged) -> list[str]:
    """The keywords that have others below them, the commonest first."""
    parents = (name for own in tagged.values() for keyword in own for name in keyword[:-1])
    return [name for name, _ in Counter(parents).most_common()]


def branch_of_classes(tagged: Tagged, given: str = "") -> str:
    """The branch that was asked for, or else one such as `Species`; empty if there is none."""
    branches = {plain(name): name for name in reversed(branches_of(tagged))}
    wanted = [plain(given)] if given else reversed(LABEL_NAMES)
    return next(filter(None, map(branches.get, wanted)), "")


def keyword_marks(tagged: Tagged, branch: str) -> dict[Parts, list[Mark]]:
    """The narrowest keywords of a branch, or with no branch those that set an image apart."""
    leaves = {parts: _leaves(own, branch) for parts, own in tagged.items()}
    if not branch and leaves:
        common = set.intersection(*leaves.values())
        leaves = {p: own - common - {*p[:-1]} or own - common or own for p, own in leaves.items()}
    return {parts: [*map(Mark, sorted(own))] for parts, own in leaves.items() if own}


def _leaves(keywords: list[Keyword], branch: str) -> set[str]:
    parents = {keyword[:n] for keyword in keywords for n in range(len(keyword))}
    own = (k for k in keywords if not branch or plain(branch) in map(plain, k[:-1]))
    return {keyword[-1] for keyword in own if keyword not in parents}


def _in_xmp(packet: bytes) -> list[Keyword]:
    try:
        top = parse_xml(packet.strip(b"\0 \t\r\n"))
    except BadXml:
        return []
    for tag, separator in _XMP_LISTS:
        texts = [item.text or "" for field in top.iter(tag) for item in field.iter(_ITEM)]
        if found := _split(texts, separator):
            return found
    return []


def _in_older_fields(photo: ImageFile.ImageFile) -> list[Keyword]:
    """IPTC's keywords, or those that Windows keeps in EXIF."""
    if photo.format not in ("JPEG", "MPO"):
        return []
    found = (IptcImagePlugin.getiptcinfo(photo) or {}).get(_IPTC_KEYWORDS) or []
    texts = [t.decode(errors="replace") for t in ([found] if isinstance(found, bytes) else found)]
    windows = bytes(photo.getexif().get(ExifTags.Base.XPKeywords, b"")).decode("utf-16-le")
    return _split(texts or windows.strip("\0").split(";"), "|")


def _split(texts: list[str], separator: str) -> list[Keyword]:
    """digiKam keeps its own state in tags whose names start with `_Digikam_Internal`."""
    keywords = (tuple(filter(None, map(clean_text, text.split(separator)))) for text in texts)
    return [own for own in keywords if own and not own[0].startswith("_Digikam_Internal")]
