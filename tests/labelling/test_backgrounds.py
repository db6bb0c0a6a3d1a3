import numpy as np

from tailwise.collection.collection import Columns, Gallery, Picture
from tailwise.labelling.advisor import Advisor


def test_another_object_on_the_same_background_is_still_offered():
    """Each background is there three times: twice with one object, and once with another."""
    random, known = np.random.default_rng(0), ["a", "b"] * 40
    shown = np.concatenate([np.arange(140), np.arange(80, 140), np.arange(140, 200)])
    background = np.concatenate([np.arange(140), np.arange(80, 140), np.arange(80, 140)])
    features = np.hstack([random.normal(size=(200, 32))[each] for each in (shown, background)])
    features = (features + 0.1 * random.normal(size=features.shape)).astype(np.float32)
    gallery = Gallery(["a", "b"], features[:80], known, Columns(slice(32), slice(32, None)), 260)
    names = known + [""] * 180
    gallery.add([Picture(f"/{n}", f"{n}", "", name) for n, name in enumerate(names)], features)
    assert len(set(gallery.scenes.bursts(260)[[80, 140, 200]])) == 1

    advisor = Advisor(gallery, [gallery.decision(number, "a") for number in range(80, 140)])
    offered = []
    while picks := advisor.find(["a"], 180, skip=offered):
        offered += [pick.number for pick in picks]
    assert sorted(offered) == list(range(200, 260))
    assert advisor.burst(80) == [140]
