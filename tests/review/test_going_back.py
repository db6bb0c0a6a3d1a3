"""The page's way back to the model before."""

import pytest

from tailwise.runs.run import Run


def test_going_back_works_after_a_training_was_stopped(site, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with site.served():
        site.label(site.items("suggested")[0], "ant")
        site.retrain()
        monkeypatch.setattr("tailwise.training.steps.save", stop)
        with pytest.raises(KeyboardInterrupt):
            site.retrain()
        assert site.learnt()
        site.ask("revert", **{"from": site.ask("state")["training"]["outcome"]["id"]})
    assert not site.learnt()
    assert Run(site.run).newest_labels == site.labels
