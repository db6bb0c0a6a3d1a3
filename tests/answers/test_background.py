"""Background in groups, what may be discarded, and the order of checking, on made-up scores."""

import numpy as np
import pytest

from tailwise.answers.checking_order import checking_order, errors_left
from tailwise.answers.discarding import Discarding
from tailwise.answers.group_scores import GroupSums
from tailwise.answers.held_out import summarise
from tailwise.collection.grouping.bursts import believable, find_bursts
from tailwise.model.background import background_among


def test_the_background_is_known_by_its_name():
    assert background_among(["fox", "No_Animal"]) == "No_Animal"
    assert background_among(["blanket", "empty nest"]) is None


@pytest.mark.parametrize("likeness", [0, 0.5, 1])
def test_a_group_is_background_only_if_all_of_its_images_are(likeness):
    random, sums = np.random.default_rng(0), GroupSums(4, background=2)
    numbers = random.permutation(np.arange(3000).repeat(5))
    logits = 2 * random.normal(size=(len(numbers), 4)) + [0, 0, 5, 0]
    for rows in np.array_split(np.arange(len(numbers)), 4):
        sums.add(numbers[rows], logits[rows], logits[rows, 0])
    answers = np.concatenate([logits.argmax(1) for logits, _ in sums.batches(likeness)])
    assert ((answers != 2) == (np.bincount(numbers, logits.argmax(1) != 2) > 0)).all()


def test_many_empty_frames_do_not_choose_the_species():
    sums, frames = GroupSums(3, background=0), np.array([[0, 4, 0]] + [[9, 0, 2]] * 500, float)
    sums.add(np.zeros(501, int), frames, np.zeros(501))
    assert next(sums.batches(0.5))[0].argmax() == 1


@pytest.mark.parametrize(("units", "most"), [(25, 0.05), (120, 0.01), (300, 0.05)])
def test_no_more_than_the_promised_share_is_lost_though_frames_repeat(units, most):
    random, lost = np.random.default_rng(0), []

    def subjects(count):
        frames = random.normal(size=(count, 1, 12)) + 0.1 * random.normal(size=(count, 5, 12))
        return (frames + 2 * np.eye(12)[1]).reshape(-1, 12).astype(np.float32)

    labels = np.ones(5 * units, int)
    for _ in range(300):
        held = summarise([(subjects(units), labels)], labels, np.arange(units).repeat(5))
        lost.append(Discarding.fitted(held, 0, most).is_sure(subjects(400)).mean())
    assert most / 2 < np.mean(lost) < most * 1.1


def test_checking_starts_where_errors_are_densest_and_then_with_rare_classes():
    units, confidence = np.array([0, 0, 0, 1, 2, 3]), np.array([0.7, 0.7, 0.7, 0.5, 0.5, 0.1])
    sizes, checked = np.array([100, 100, 100, 100, 5, 100]), np.arange(6) == 5
    assert checking_order(units, confidence, sizes, checked).tolist() == [2, 1, 0]


@pytest.mark.parametrize("understated", [1, 2])
def test_the_errors_left_follow_what_checking_finds(understated):
    random = np.random.default_rng(0)
    doubt = random.beta(0.5, 6, 80_000).clip(max=0.5)
    wrong, checked = random.random(80_000) < understated * doubt, doubt > np.quantile(doubt, 0.75)
    left = errors_left(1 - doubt, checked, wrong & checked)
    assert left == pytest.approx((wrong & ~checked).sum(), rel=0.15)


def test_bursts_cross_the_blocks_in_which_they_are_searched():
    random, truth = np.random.default_rng(0), np.arange(2500) // 5
    scenes = random.normal(size=(500, 48))[truth] + 0.1 * random.normal(size=(2500, 48))
    no, cameras, seconds = np.zeros(2500, bool), np.zeros(2500, int), np.full(2500, np.nan)
    found = find_bursts(lambda rows: scenes[rows].astype(np.float32), ~no, cameras, seconds, no)
    assert (found == truth).all()


def test_the_time_of_an_export_is_no_capture_time():
    seconds = np.array([0.0] * 40 + [5.0] * 3)
    found = believable(seconds, np.zeros(43, int), np.zeros(43, bool))
    assert np.isnan(found).tolist() == [True] * 40 + [False] * 3
