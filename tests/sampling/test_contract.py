"""What every sampler must do. A sampler joins this suite by being in the registry."""

from typing import get_args

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from on_arrays import balanced_accuracy
from torch.utils.data import DataLoader

from tailwise.config import SamplerName, resolve
from tailwise.learning.loop.objective import Objective
from tailwise.learning.loop.plan import Plan
from tailwise.sampling._registry import SAMPLERS

LABELS = np.random.default_rng(0).permutation([0] * 81 + [1] * 16 + [3] * 4)
EVEN = [1 / 3, 1 / 3, 0, 1 / 3]
SHARES = {"natural": [81 / 101, 16 / 101, 0, 4 / 101], "square-root": [9 / 15, 4 / 15, 0, 2 / 15]}
each_sampler = pytest.mark.parametrize("name", SAMPLERS)


def test_options_name_exactly_these():
    assert {*get_args(SamplerName)} == {*SAMPLERS}


@each_sampler
def test_class_frequencies_are_as_declared(name):
    sampler = SAMPLERS[name](LABELS)
    drawn = [i for _ in range(200) for i in sampler]
    assert len(drawn) == 200 * len(sampler)
    assert set(drawn) == set(range(len(LABELS)))
    assert np.bincount(LABELS[drawn]) / len(drawn) == pytest.approx(
        SHARES.get(name, EVEN), abs=0.01
    )
    assert sampler.class_counts / len(sampler) == pytest.approx(SHARES.get(name, EVEN))


@each_sampler
def test_the_loss_gets_the_samplers_prior(name):
    options = resolve({"sampler": name, "epochs": 1, "contrastive": "proco"})
    objective = Objective(Plan(torch.tensor(LABELS), 4, options).class_counts, options)
    for loss in (objective.classifier, objective.contrastive):
        assert loss.log_prior.exp().tolist() == pytest.approx(SHARES.get(name, EVEN))


@each_sampler
def test_epochs_differ_and_can_be_repeated_in_a_data_loader(name):
    sampler = SAMPLERS[name](LABELS, seed=3)
    loader = DataLoader(range(len(LABELS)), batch_size=7, sampler=sampler)
    first, second = (torch.cat(list(loader)).tolist() for _ in range(2))
    sampler.set_epoch(1)
    assert first != second == list(sampler)


@each_sampler
def test_shards_are_equal_and_make_up_the_epoch(name):
    whole = list(SAMPLERS[name](LABELS))
    shards = [list(SAMPLERS[name](LABELS, num_replicas=5, rank=rank)) for rank in range(5)]
    assert np.array(shards).T.flatten().tolist()[: len(whole)] == whole


@each_sampler
def test_trains_a_head(name):
    assert balanced_accuracy(sampler=name) > 0.8


@each_sampler
@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_names_are_drawn_as_their_numbers_are(name, kind):
    numbers = LABELS.clip(max=2)
    sampler = SAMPLERS[name](kind([["ant", "bee", "cat"][number] for number in numbers]))
    assert sampler.class_names == ["ant", "bee", "cat"]
    assert list(sampler) == list(SAMPLERS[name](numbers))
