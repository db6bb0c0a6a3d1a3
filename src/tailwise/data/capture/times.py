"""Reads capture times from text: a file's metadata, or the cells of a table's row."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Only dates that can be read in one way: 03/04/2024 could be in March or in April.
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})[-:/.年] ?(?P<month>\d\d?)[-:/.月] ?(?P<day>\d\d?)[日.]?",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?!\d)",
        r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3,9})[-/ ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9}) (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_CLOCK = re.compile(
    r"(?:(\d\d?):(\d\d?)(?::(\d\d?))?|(\d\d)(\d\d)(\d\d))([.,]\d+)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_TIME_COLUMNS = {
    *("time", "timestamp", "datetime", "datetimeoriginal", "datecaptured", "capturetime"),
    *("capturedat", "datetaken", "timetaken", "timecaptured", "timeofday"),
}
_DATE_COLUMNS = {"date", "capturedate", "datecaptured", "datetaken"}


def parse_time(text: object) -> datetime | None:
    """Read a date followed by a time of day. The result has a zone only if the text does."""
    day, rest = _split_date(str(text))
    if not (day and (clock := _CLOCK.fullmatch(rest))):
        return None
    numbers = clock.groups("0")
    hour, minute, second = map(int, numbers[:3] if clock[1] else numbers[3:6])
    fraction, half, utc, offset = clock.groups("")[6:]
    if half:
        hour = hour % 12 + (12 if half.lower() == "p" else 0)
    zone = offset or ("Z" if utc else "")
    with suppress(ValueError):
        return datetime.fromisoformat(f"{day}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}")
    return None


def listed_time(cells: Mapping[str, Any]) -> datetime | None:
    """Read a row's capture time, from one column or from a date beside a time of day."""
    return next(filter(None, map(parse_time, _time_texts(cells))), None)


def time_in_date_column(cells: Mapping[str, Any]) -> datetime | None:
    """Read a whole time from a column such as `date`, where midnight means only the day."""
    times = (parse_time(cells[column]) for column in _columns(tuple(cells))[1])
    return next((time for time in times if time and time.time() != time.min.time()), None)


def unread_time(cells: Mapping[str, Any]) -> str:
    """Return what a row gives as its capture time, if that cannot be read."""
    return "" if listed_time(cells) else next(iter(_time_texts(cells)), "")


def seconds_of(time: datetime) -> float:
    """Count the seconds since 1970, taking a time with no zone as UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def time_cell(time: datetime | None) -> str | None:
    """Write a time in the form that a spreadsheet takes for one."""
    return time.isoformat(" ", "seconds") if time else None


def column_name(column: str) -> str:
    """Reduce a column's name to its letters, without the prefix that an output may have added."""
    return "".join(filter(str.isalpha, column.casefold().removeprefix("input_")))


def _time_texts(cells: Mapping[str, Any]) -> list[str]:
    times, dates = (
        [text for column in columns if (text := str(cells[column] or "").strip())]
        for columns in _columns(tuple(cells))
    )
    # A workbook's date comes with a time of midnight, which the other column replaces.
    days = [_split_date(date)[0] or date for date in dates]
    clocks = [time for time in times if _CLOCK.fullmatch(time)]
    return [f"{day} {clock}" for day in days for clock in clocks] + times


@lru_cache(64)
def _columns(columns: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Pick the columns that hold times, and those that hold dates."""
    times, dates = (
        [column for column in columns if column_name(column) in names]
        for names in (_TIME_COLUMNS, _DATE_COLUMNS)
    )
    return times, dates


def _split_date(text: str) -> tuple[str, str]:
    """Return the date that a text starts with, as YYYY-MM-DD, and the rest of it."""
    text = text.strip("\0 \t")
    for pattern in _DATES:
        if found := pattern.match(text):
            name = found["month"][:3].lower()
            month = str(_MONTHS.index(name) + 1) if name in _MONTHS else name
            rest = text[found.end() :].lstrip(" ,T_")
            return f"{found['year']}-{month:0>2}-{found['day']:0>2}", rest
    return "", text
