import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tailwise.metrics import long_tailed_subset
from tailwise.sklearn import LongTailClassifier


def test_check_estimator():
    results = check_estimator(LongTailClassifier(epochs=10), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [r for r in results if r["status"] not in ("passed", "skipped")] == []


def test_l2_softmax_reaches_logistic_regressions_optimum():
    x, y = make_blobs([150, 40, 10], n_features=4, cluster_std=5, random_state=0)
    ours = LongTailClassifier(
        "cross-entropy", head="linear", penalty_strength=0.05, lr=0.1, epochs=2500
    ).fit(x, y)
    theirs = LogisticRegression(C=1 / (2 * 0.05 * len(x)), tol=1e-10, max_iter=9999).fit(x, y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    assert ours.intercept_ - ours.intercept_.mean() == pytest.approx(theirs.intercept_, abs=5e-3)
    assert ours.predict_proba(x) == pytest.approx(theirs.predict_proba(x), abs=1e-3)


def test_l1_removes_noise_and_leaves_the_bias_alone():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 5)), np.array([0] * 180 + [1] * 20)
    model = LongTailClassifier("cross-entropy", head="linear", penalty="l1", penalty_strength=0.5)
    assert np.abs(model.fit(x, y).coef_).max() < 1e-3
    assert model.predict_proba(x)[:, 1] == pytest.approx(0.1, abs=0.005)


def test_beats_plain_logistic_regression_on_long_tailed_digits():
    x, y = load_digits(return_X_y=True)
    # Several draws: with three images in the rarest class, one draw is mostly luck.
    draws = [long_tailed_subset(y[:1200], 40, seed=seed) for seed in range(6)]
    scores = [
        sum(
            balanced_accuracy_score(y[1200:], model.fit(x[rows], y[rows]).predict(x[1200:]))
            for rows in draws
        )
        for model in (LongTailClassifier(), LogisticRegression(max_iter=999))
    ]
    assert scores[0] > scores[1]


def test_in_a_pipeline_and_a_grid_search():
    x, y = make_blobs([60, 20, 6], n_features=5, random_state=0)
    grid = {"loss": ["hinge", "logit-adjusted"], "sampler": ["natural", "smote"]}
    search = GridSearchCV(LongTailClassifier(epochs=3), grid, scoring="balanced_accuracy", cv=2)
    names = np.array(["common", "less", "rare"])[y]
    assert make_pipeline(StandardScaler(), search).fit(x, names).score(x, names) == 1


def test_weights_reach_weighted_logistic_regressions_optimum():
    x, y = make_blobs([150, 40, 10], n_features=4, cluster_std=5, random_state=0)
    weights = np.random.default_rng(0).exponential(size=len(y)) * (1 + 3 * y)
    ours = LongTailClassifier(
        "cross-entropy", head="linear", penalty_strength=0.05, lr=0.1, epochs=2500
    ).fit(x, y, sample_weight=weights)
    theirs = LogisticRegression(C=1 / (2 * 0.05 * weights.sum()), tol=1e-10, max_iter=9999)
    theirs.fit(x, y, sample_weight=weights)
    assert ours.predict_proba(x) == pytest.approx(theirs.predict_proba(x), abs=1e-3)
