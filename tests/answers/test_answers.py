"""Sets, groups and counts, on Gaussian classes whose true probabilities are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from tailwise.answers.calibration import uncalibrated
from tailwise.answers.counting.counts import _held_out_in_mix, count
from tailwise.answers.counting.unchecked_counts import among_unchecked
from tailwise.answers.group_scores import GroupSums, fit_likeness
from tailwise.answers.held_out import summarise
from tailwise.answers.out_of_fold import OutOfFold
from tailwise.answers.priors import choose_prior
from tailwise.answers.scoring.assessment import Assessment, learn_from_held_out
from tailwise.answers.sets import members, set_thresholds
from tailwise.collection.image_set import ImageSet
from tailwise.data.manifest import Entry
from tailwise.learning.learners.closed_form import closed_form
from tailwise.learning.learners.density import scorer_around
from tailwise.model.classifier import Classifier, HeldOut, Thresholds

SIZES = np.geomspace(400, 6, 24).astype(int)
RARE = SIZES < 20


def draw(counts, random, gap=2.5):
    """Exact log likelihoods, except that the model has learnt the rare classes badly."""
    labels = np.repeat(np.arange(len(counts)), counts)
    signal = gap * np.eye(len(counts))[labels] * np.where(RARE, 0.7, 1)
    return np.float32(gap * (signal + random.normal(size=signal.shape))), labels


def classifier(random, scorer=None, units=None):
    logits, labels = draw(SIZES, random)
    units = np.arange(len(labels)) if units is None else units
    return Classifier(
        scorer=scorer,
        classes=[f"{number:02}" for number in range(len(SIZES))],
        counts=SIZES.tolist(),
        mix=SIZES.tolist(),
        shots=(20, 100),
        calibration=uncalibrated(np.zeros(len(SIZES)), len(SIZES)),
        thresholds=Thresholds(0.5, -1),
        held_out=summarise([(logits, np.zeros(len(labels)))], labels, units),
    )


def counted(model, logits, possible=None):
    batches = [(some, np.zeros(len(some))) for some in np.array_split(logits, 3)]
    possible = np.ones(len(SIZES), dtype=bool) if possible is None else possible
    return count(model, model.held_out, possible, lambda: batches, len(logits))


@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_sets_cover_rare_classes_as_well_as_common_ones(coverage):
    random, covered = np.random.default_rng(0), []
    for _ in range(20):
        model, (logits, labels) = classifier(random), draw([50] * len(SIZES), random)
        thresholds = set_thresholds(model, model.held_out, coverage)
        chosen = members(logits, choose_prior(model, "balanced"), thresholds)
        covered.append(chosen[np.arange(len(labels)), labels].reshape(-1, 50).mean(1))
    for classes in (RARE, SIZES > 100):
        assert coverage - 0.015 < np.mean(covered, 0)[classes].mean() < coverage + 0.04


def test_too_few_images_rule_no_class_out():
    model = classifier(np.random.default_rng(0))
    assert np.isinf(set_thresholds(model, model.held_out, 0.99))[RARE].all()
    assert np.isfinite(set_thresholds(model, model.held_out, 0.99))[SIZES > 100].all()


@pytest.mark.parametrize("shared", [0, 0.5, 1])
def test_likeness_is_the_correlation_between_frames(shared):
    random, labels = np.random.default_rng(0), np.arange(3000) % 3
    common, own = random.normal(size=(3000, 1, 3)), random.normal(size=(3000, 5, 3))
    frames = np.eye(3)[labels, None] + shared**0.5 * common + (1 - shared) ** 0.5 * own
    means = frames.mean(1)
    assert fit_likeness(means, np.full([3000], 5), labels) == pytest.approx(shared, abs=0.06)


def test_pooling_takes_any_order_and_copies_add_no_confidence():
    random = np.random.default_rng(0)
    numbers, logits, pooling = (
        random.integers(0, 5000, 9000),
        random.normal(size=(9000, 3)),
        GroupSums(3),
    )
    for rows in np.array_split(np.arange(9000), 7):
        pooling.add(numbers[rows], logits[rows], logits[rows, 0])
    sums = np.stack([np.bincount(numbers, column) for column in logits.T], 1)
    sizes = np.bincount(numbers)
    assert pooling.sizes().tolist() == sizes.tolist()
    shown = np.zeros(sums.shape, bool)
    shown[numbers, logits.argmax(1)] = True
    # Where the sums favour a class that no image has, another one is raised.
    plain = shown[np.arange(len(sums)), sums.argmax(1)]
    for likeness, expected in ((0, sums), (1, sums / sizes.clip(1)[:, None])):
        found = np.concatenate([logits for logits, _ in pooling.batches(likeness)])
        np.testing.assert_allclose(found[plain[sizes > 0]], expected[plain], atol=1e-4)


@pytest.mark.parametrize("mix", ["same", "reversed", "even", "outbreak"])
def test_counts_beat_the_rows_and_their_intervals_hold(mix):
    truth = {"same": SIZES, "reversed": SIZES[::-1], "even": SIZES * 0 + 80}.get(mix)
    truth = np.append(SIZES[:-1], 400) if truth is None else truth
    random, held, errors = np.random.default_rng(0), [], []
    for _ in range(5):
        logits = draw(truth, random)[0]
        found, rows = counted(classifier(random), logits), np.bincount(logits.argmax(1))
        assert found.estimate.sum() == pytest.approx(truth.sum())
        held.append((found.low <= truth) & (truth <= found.high))
        errors.append([np.abs(guess - truth).mean() for guess in (found.estimate, rows)])
    assert np.mean(held) >= 0.9
    assert np.mean(held, 0)[-1] >= 0.8
    assert np.less(*np.mean(errors, 0))


def test_copies_add_nothing_to_counts_and_a_site_is_no_burst():
    logits = draw(SIZES[::-1], np.random.default_rng(1))[0]
    model = classifier(np.random.default_rng(0))
    held, rows = model.held_out, np.arange(SIZES.sum())

    def width(held_out):
        found = counted(replace(model, held_out=held_out), logits)
        return (found.high - found.low).mean()

    assert width(held[rows // 5 * 5]) > 1.1 * width(held)
    assert width(replace(held, units=rows % 20)) < 1.15 * width(held)


@pytest.mark.parametrize("shared", [0, 0.7])
def test_sets_cover_a_new_site_and_no_more(shared):
    """The true class's log probability is a standard normal value less 9, so coverage is known."""
    random, covered = np.random.default_rng(0), []
    model, labels = replace(classifier(random), counts=[60] * 24), np.arange(24).repeat(60)
    for _ in range(300):
        sites = random.integers(0, 4, len(labels))
        ease = random.normal(0, shared**0.5, 4)[sites]
        ease += random.normal(0, (1 - shared) ** 0.5, len(labels))
        logs = np.stack([ease - 9, 0 * ease], 1)
        held = HeldOut(np.stack([labels, (labels + 1) % 24], 1), logs, ease, sites)
        covered.append(norm.sf(set_thresholds(model, held, 0.9)[0] + 9))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_a_class_that_is_ruled_out_counts_nothing(rows):
    random, possible = np.random.default_rng(0), np.arange(len(SIZES)) < 2
    found = counted(classifier(random), draw(SIZES, random)[0][:rows], possible)
    assert (found.estimate[:2].sum(), found.high[2:].sum()) == pytest.approx((rows, 0))
    assert ((found.low <= found.estimate + 1e-9) & (found.estimate <= found.high + 1e-9)).all()


def test_the_strongest_rivals_stand_for_all_classes():
    random = np.random.default_rng(0)
    (logits, labels), mix = draw(SIZES, random), random.dirichlet(np.ones(len(SIZES)) * 3)
    held = summarise([(logits, logits[:, 0])], labels, labels)
    expected = (1000 * mix / SIZES)[labels] @ softmax(logits + np.log(mix), 1)
    recall, stray = _held_out_in_mix(held, mix, 1000 * mix)
    assert 1000 * mix * recall + stray == pytest.approx(expected, rel=0.02)


@pytest.fixture(scope="module")
def assessed():
    """A real head, with its held-out images in bursts of two at three sites."""
    random = np.random.default_rng(0)
    (train, labels), (held, _) = draw(SIZES, random, 4), draw(SIZES, random, 4)
    head = closed_form(train, labels, len(SIZES))
    model = classifier(random, scorer_around(head, ImageSet.of_arrays(train, labels, len(SIZES))))
    entries = [
        Entry("", f"{label:02}", group=f"site {row // 2 % 3}", burst=f"{label}-{row // 2}")
        for row, label in enumerate(labels)
    ]
    whole = OutOfFold.of(model.scorer, replace(ImageSet.of(entries), matrix=held))
    scores = sum((whole[np.arange(len(labels)) // 2 % 3 == site] for site in range(3)), OutOfFold())
    learn_from_held_out(model, scores)
    return model, held, labels, Assessment(model, scores).metrics("cross-validation")


def test_sites_of_several_classes_give_way_to_bursts(assessed):
    model, _, _, metrics = assessed
    scores = metrics["per_group"]
    assert (scores["by"], scores["mixed"], model.likeness < 0.5) == ("burst", 0, True)
    assert scores["balanced_accuracy"] > scores["image_by_image"] + 0.03
    assert metrics["candidates"]["all"] >= 0.88


def test_leaving_a_class_out_is_scoring_without_it(assessed):
    model, held, labels, metrics = assessed
    terms = model.scorer.density.by_class(model.scorer.head.embed(held)).astype(float)
    known = np.logaddexp.reduce(terms, 1)
    unknown = np.array(
        [np.logaddexp.reduce(np.delete(*row)) for row in zip(terms, labels, strict=True)]
    )
    weights = 1 / SIZES[labels]
    area = roc_auc_score(
        np.repeat([1, 0], len(labels)), [*known, *unknown], sample_weight=[*weights] * 2
    )
    refused = np.average(unknown < model.thresholds.familiarity, weights=weights)
    found = metrics["unknown"]
    assert (found["auroc"], found["unfamiliar"]) == pytest.approx((area, refused), abs=1e-3)
    assert found["refused"] > found["known_refused"] + 0.3


def test_checking_the_doubtful_images_makes_the_counts_better():
    random, errors, covered = np.random.default_rng(0), [], []
    for _ in range(10):
        model, (logits, labels) = classifier(random), draw(SIZES, random)
        whole, sureness = counted(model, logits), np.diff(np.sort(logits + np.log(SIZES))[:, -2:])
        unchecked = sureness[:, 0] > np.quantile(sureness, 0.3)
        rest = among_unchecked(whole, [(logits, labels)], unchecked)
        truth = np.bincount(labels[unchecked], minlength=len(SIZES))
        afresh = counted(model, logits[unchecked])
        misses = whole.estimate - SIZES, afresh.estimate - truth, rest.estimate - truth
        errors.append(np.abs(misses).mean(1))
        covered.append((rest.low <= truth) & (truth <= rest.high))
    before, as_if_none_were_checked, after = np.mean(errors, 0)
    assert after < min(before, as_if_none_were_checked)
    assert np.mean(covered) > 0.93
