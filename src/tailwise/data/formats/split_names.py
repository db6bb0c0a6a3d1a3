"""The words and columns by which data sets mark what is held out."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from tailwise.config import NONE
from tailwise.console import some_of
from tailwise.data.manifest import SPLIT_NAMES, clean_text
from tailwise.data.tables.text_tables import Table, plain
from tailwise.errors import TailwiseError

# Besides ours, Hugging Face's.
WORDS = SPLIT_NAMES | {"trainval": "train", "dev": "val", "eval": "test", "evaluation": "test"}
WORDS |= {"holdout": "test", "heldout": "test"}
# A spreadsheet saves true and false in its own language.
_YES = ("1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("0", "false", "f", "no", "n", "falsch", "faux", "falso", "onwaar", "")
_TRUTH = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)

_FILLERS = "sets?|data(?:set)?|images?|imgs?|split|files?"
_GLUED = re.compile(rf"({'|'.join(WORDS)})(?:{_FILLERS})?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_FLAG = re.compile(rf"(is|in|for)?{_GLUED.pattern}")
_COLUMN_NAMES = ("set", "subset", "partition", "usage", "splits", "datasplit", "traintest")
_MOST_VALUES, _MOST_OTHER_VALUES = 40, 3


def truth(cell: str) -> bool | None:
    """None for a cell that is neither yes nor no."""
    word = cell.strip().lower()
    return _TRUTH.get(word[0] if word[1:] in (".0", ",0", ".00", ",00") else word)


def split_in(name: str) -> tuple[str, tuple[str, ...]]:
    """The one split that a name such as `seg_train` mentions, and its other words."""
    words = [word.lower() for word in _WORD.findall(name)]
    splits = {WORDS[found[1]] for word in words if (found := _GLUED.fullmatch(word))}
    others = (w for w in words if not _GLUED.fullmatch(w) and not re.fullmatch(_FILLERS, w))
    return (splits.pop() if len(splits) == 1 else ""), tuple(others)


def split_named(cell: str) -> str:
    """The split that a cell names and nothing else: `Test`, `train_set`, `val2017`."""
    if (split := WORDS.get(cell.strip().lower())) is None:
        split, others = split_in(cell)
        return "" if others else split
    return split


class SplitColumns:
    """Finds the columns that give a table's splits, by their names or their values."""

    def __init__(self, table: Table, given: str, taken: Collection[str]) -> None:
        self.warnings: list[str] = []
        self._table, self._flags = table, dict[str, str]()
        self._column = ""
        if given.lower() == NONE and not table.named(NONE):
            return
        if column := table.column("split", required=False):
            self._choose_named(column)
        else:
            self._search(_few_values(table, [c for c in table.columns if c not in taken]))

    @property
    def columns(self) -> list[str]:
        return [self._column] if self._column else list(self._flags)

    def of(self, row: dict[str, str]) -> tuple[str, str]:
        """The row's split, or the reason why it has none."""
        if self._column:
            cell = clean_text(row[self._column])
            split = split_named(cell or "train")
            return split, "" if split else f"split '{cell}' is not train, val or test"
        if unclear := [row[column] for column in self._flags if truth(row[column]) is None]:
            return "", f"split '{unclear[0]}' is not train, val or test, nor true or false"
        marked = {split for column, split in self._flags.items() if truth(row[column])}
        unmarked = "test" if "train" in self._flags.values() else "train"
        return next((s for s in ("test", "val", "train") if s in marked), unmarked), ""

    def _choose_named(self, column: str) -> None:
        values = _few_values(self._table, [column]).get(column)
        if (flag := _FLAG.fullmatch(plain(column))) and values and _are_flags(values):
            self._flags[column] = WORDS[flag[2]]
        else:
            self._column = column

    def _search(self, columns: dict[str, Counter[str]]) -> None:
        told = [column for column, values in columns.items() if _names_splits(column, values)]
        if len(told) > 1:
            raise TailwiseError(
                f"{self._table.name} has more than one split column: {some_of(told)}. Name one "
                "with --split-column, or train on every row with --split-column none."
            )
        if told:
            self._column = told[0]
            return
        for column, values in columns.items():
            if (flag := _FLAG.fullmatch(plain(column))) and _are_flags(values):
                self._consider(column, values, WORDS[flag[2]], prefixed=bool(flag[1]))
        self.warnings += [
            f"The column '{column}' may give splits, but its values are not train, val and test, "
            "so every row is trained on. Write those words in it, or give --split-column none."
            for column in self._table.named(*_COLUMN_NAMES)
            if len(columns.get(column, ())) > 1 and not self._flags
        ]

    def _consider(self, column: str, values: Counter[str], split: str, prefixed: bool) -> None:
        share = sum(count for value, count in values.items() if truth(value)) / values.total()
        if share in (0, 1):
            return
        doubt = (
            f"The column '{column}' of {self._table.name} marks {share:.0%} of the rows, which is "
            f"odd for a {split} split. Give --split-column {column} if it is one, and "
            "--split-column none if it is not."
        )
        # `valid` may only say that a row is sound, and `train` that a picture shows one.
        if (share >= 0.5 if split == "train" else share <= 0.5) or (prefixed and split != "val"):
            self._flags[column] = split
        elif prefixed:
            raise TailwiseError(doubt)
        else:
            self.warnings.append(doubt)


def _few_values(table: Table, columns: Iterable[str]) -> dict[str, Counter[str]]:
    """The columns that have few values, with their counts. Reading stops once none is left."""
    found = {column: Counter[str]() for column in columns}
    for row in table if found else ():
        for column, values in list(found.items()):
            values[value := row[column].strip().lower()] += 1
            if values[value] == 1:
                others = sum(truth(v) is None and not split_named(v) for v in values)
                if others > _MOST_OTHER_VALUES or len(values) > _MOST_VALUES:
                    del found[column]
        if not found:
            break
    return found


def _are_flags(values: Counter[str]) -> bool:
    return 2 * sum(n for value, n in values.items() if truth(value) is None) < values.total()


def _names_splits(column: str, values: Counter[str]) -> bool:
    splits = Counter[str]()
    for value, count in values.items():
        splits[split_named(value) if value else "unmarked"] += count
    others, unmarked = splits.pop("", 0), splits.pop("unmarked", 0)
    if splits.total() <= others or not splits.keys() - {"train"}:
        return False
    if "train" in splits or plain(column) in _COLUMN_NAMES:
        return True
    return bool(unmarked) and not others and "valid" not in values
