import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp
from sklearn import metrics

from tailwise.metrics._comparison import summarise
from tailwise.metrics._intervals import share_interval, wilson_interval
from tailwise.metrics._scores import score
from tailwise.metrics._units import Cells
from tailwise.report.wording import comparison_verdict


def test_against_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.choice(3, 200, p=[0.8, 0.15, 0.05])
    predicted = np.where(random.random(200) < 0.7, labels, random.integers(0, 3, 200))
    found = score(
        labels, predicted, np.ones(len(labels)), list("abcd"), [500, 400, 5, 1], (20, 100)
    )
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, predicted)
    assert found["balanced_accuracy"] == pytest.approx(recall.mean())
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert found["natural_accuracy"] == pytest.approx(recall @ [500, 400, 5] / 905)
    assert found["macro_f1"] == pytest.approx(f1.mean())
    assert [found["per_class"][c]["precision"] for c in "abc"] == pytest.approx(precision)
    assert [found[g] for g in ("many", "medium", "few")] == [recall[:2].mean(), None, recall[2]]
    assert found["per_class"]["d"]["recall"] is found["per_class"]["d"]["interval"] is None


def test_calibration_error_weights_classes_equally():
    labels, predicted = np.array([0] * 9 + [1]), np.zeros(10, int)
    found = score(labels, predicted, np.array([0.9] * 9 + [0.5]), "ab", [9, 1], (20, 100))
    assert found["ece"] == pytest.approx((0.1 + 0.5) / 2)


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (1, 1), (3, 7), (100, 100)])
def test_wilson_against_scipy(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert wilson_interval(hits, trials) == pytest.approx(list(expected))


@pytest.mark.parametrize(
    "support", [[500, 40, 2], [1] * 30, [200] * 5 + [2] * 40, [100] * 100, [300, 300, 1, 1]]
)
@pytest.mark.parametrize("typical", [0.5, 0.9])
def test_the_interval_on_balanced_accuracy_covers(support, typical):
    random, support, covered = np.random.default_rng(0), np.array(support), 0
    labels = np.repeat(range(len(support)), support)
    trials = Cells(labels, None, len(support)).trials(support > 0, 1.0)
    assert trials == pytest.approx(len(support) ** 2 / (1 / support).sum())
    for _ in range(1000):
        recall = random.beta(4 * typical, 4 * (1 - typical), len(support))
        low, high = share_interval((random.binomial(support, recall) / support).mean(), trials)
        covered += low <= recall.mean() <= high
    assert covered > 920


def test_a_comparison_tells_a_real_gap_from_noise():
    def trials(method, *hits):
        figures = dict.fromkeys(["many", "medium", "few", "ece", "seconds"])
        return [
            figures
            | {"method": method, "evaluated_on": "test", "balanced_accuracy": n / 100}
            | {"calibrated_accuracy": n / 100, "calibrated_right": ["1" * n + "0" * (100 - n)] * 2}
            | {"units": " ".join(map(str, range(200)))}
            for n in hits
        ]

    rows = summarise(
        trials("far", 60, 61, 60) + trials("top", 81, 80, 82) + trials("near", 80, 81, 80)
    )
    verdicts = [(row["method"], row["verdict"]) for row in rows]
    assert verdicts == [("top", "best"), ("near", "within noise"), ("far", "worse")]
    assert rows[0]["balanced_accuracy_std"] == pytest.approx(0.01)
    assert rows[2]["gap"] == pytest.approx(0.81 - 1.81 / 3)
    rows = summarise(trials("a", 70, 71) + trials("b", 71, 70) + trials("c", 10, 11))
    assert [row["verdict"] for row in rows] == ["tied", "tied", "worse"]
    assert comparison_verdict(rows).startswith("a and b tied for the highest score")


def test_a_comparisons_margin_adds_the_doubt_of_seeds_to_that_of_images():
    values = [0.5, 0.6, 0.7]
    figures = dict.fromkeys(["balanced_accuracy", "many", "medium", "ece", "seconds"])
    shared = figures | {"method": "a", "evaluated_on": "test", "calibrated_accuracy": 0.5}
    trials = [shared | {"few": value, "image_margins": {"few": 0.1}} for value in values]
    from_seeds = ttest_1samp(values, 0).confidence_interval().high - 0.6
    assert summarise(trials)[0]["few_margin"] == pytest.approx(np.hypot(0.1, from_seeds))
    assert summarise(trials[:1])[0]["few_margin"] == pytest.approx(0.1)
    assert summarise(trials)[0]["many_margin"] is None
