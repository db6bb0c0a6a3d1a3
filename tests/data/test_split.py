from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailwise.data.manifest import Entry
from tailwise.data.split import assign_folds, hold_out, unscorable_classes


def entries_of(counts):
    return [Entry("", c, pixel_digest=f"{c}{i}") for c, n in counts.items() for i in range(n)]


@pytest.mark.parametrize("seed", range(10))
def test_a_class_of_two_is_on_both_sides_and_one_of_one_trains(seed):
    entries = entries_of({"a": 100, "b": 2, "c": 1})
    assign_folds(entries, seed)
    assert set(Counter(entry.fold for entry in entries[:100]).values()) == {20}
    assert None is not entries[100].fold != entries[101].fold is not None
    assert entries[102].fold is None
    hold_out(entries, 0.1, seed)
    assert Counter(entry.label for entry in entries if entry.split == "val") == {"a": 10, "b": 1}


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.sampled_from(["", *"uvwxyz"]), st.integers(0, 60)),
        min_size=1,
        max_size=40,
    )
)
def test_groups_and_copies_stay_together_and_every_class_trains(rows):
    entries = [Entry("", label, group, pixel_digest=str(pixels)) for label, group, pixels in rows]
    assign_folds(entries, 0)
    hold_out(entries, 0.2, 0)
    places = defaultdict(set)
    for entry in entries:
        for tie in filter(None, (entry.group, entry.pixel_digest)):
            places[tie].add((entry.fold, entry.split))
    assert all(len(place) == 1 for place in places.values())
    assert {e.label for e in entries if e.split == "train"} == {e.label for e in entries}
    for label in {entry.label for entry in entries} - set(unscorable_classes(entries)):
        assert len({entry.fold for entry in entries if entry.label == label}) > 1


def test_a_class_with_one_group_stays_in_training_with_the_reason():
    entries = entries_of({"a": 10, "b": 4})
    for entry in entries[10:]:
        entry.group = "site"
    assign_folds(entries, 0)
    hold_out(entries, 0.2, 0)
    assert {(entry.fold, entry.split) for entry in entries[10:]} == {(None, "train")}
    assert unscorable_classes(entries) == {"b": "all its images are in one group"}


def test_a_hold_out_never_takes_half_of_a_class_for_the_sake_of_a_burst():
    entries = entries_of({"a": 50, "b": 10, "c": 15})
    for number, entry in enumerate(entries):
        entry.burst = f"b{number // 5}"
    hold_out(entries, 0.1, 0)
    assert Counter(entry.label for entry in entries if entry.split == "val") == {"a": 5, "c": 5}
