"""Users' XML, which may neither define entities nor refer to other files."""

from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree


class BadXml(ValueError):
    """Its text completes a sentence that starts with the file's name."""


def parse_xml(text: str | bytes) -> Element:
    with checked_xml():
        return ElementTree.fromstring(text)


@contextmanager
def checked_xml() -> Iterator[None]:
    """Turns the errors of `defusedxml` into a cause that a user can act on."""
    try:
        yield
    except DefusedXmlException as error:
        raise BadXml("defines XML entities, which are not read") from error
    except ParseError as error:
        raise BadXml(f"is not valid XML ({error})") from error
