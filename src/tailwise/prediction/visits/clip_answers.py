"""Which of its frames speaks for a clip, where the clip as one file must have one answer."""

from collections import defaultdict
from collections.abc import Iterator

from tailwise.answers.records import Record

_KEPT = ("status", "predicted", "checked", "discard", "taxon", "rank")


class ClipAnswers:
    """A person's subject comes first, then the model's, and background only after those."""

    def __init__(self, background: str | None) -> None:
        self._background = background
        self._votes: dict[str, dict[tuple[object, ...], float]] = defaultdict(dict)

    def add(self, clip: str, record: Record) -> None:
        votes, answer = self._votes[clip], tuple(record.get(field) for field in _KEPT)
        votes[answer] = votes.get(answer, 0) + (record["confidence"] or 0)

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        for clip, votes in self._votes.items():
            answers = [(dict(zip(_KEPT, key, strict=True)), sum_) for key, sum_ in votes.items()]
            yield clip, max(answers, key=lambda answer: self._merit(*answer))[0]

    def _merit(self, record: Record, votes: float) -> tuple[float, ...]:
        subject = record["status"] == "ok" and record["predicted"] != self._background
        return (
            subject and bool(record["checked"]),
            subject,
            record["status"] == "abstained",
            record["status"] == "ok" and not record["discard"],
            record["status"] == "error",  # what could not be seen is not thrown away
            votes,
        )
