import numpy as np
from made_up_collection import collection_of, under

from tailwise.labelling.advisor import Advisor


def test_another_object_on_the_same_background_is_still_offered():
    """Each background is there three times: twice with one object, and once with another."""
    random, known = np.random.default_rng(0), ["a", "b"] * 40
    shown = np.concatenate([np.arange(140), np.arange(80, 140), np.arange(140, 200)])
    background = np.concatenate([np.arange(140), np.arange(80, 140), np.arange(80, 140)])
    features = np.hstack([random.normal(size=(200, 32))[each] for each in (shown, background)])
    features = (features + 0.1 * random.normal(size=features.shape)).astype(np.float32)
    collection = collection_of(features, known, 32)
    assert len(set(collection.bursts(260)[0][[80, 140, 200]])) == 1

    advisor = Advisor(collection, under(collection, dict.fromkeys(range(80, 140), "a")))
    offered = []
    while picks := advisor.find(["a"], 180, skip=offered):
        offered += [pick.number for pick in picks]
    assert sorted(offered) == list(range(200, 260))
    assert advisor.burst(80) == [140]
