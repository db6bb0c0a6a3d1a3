"""What `--prior estimate` recovers when the test split is resampled to another class mix."""

import numpy as np

import tailwise
from benchmarks.common.data import data
from benchmarks.common.results import percent, save
from benchmarks.common.runs import trained
from tailwise.answers.counting.mix import em_mix, estimate_mix


def mixes(counts):
    return {
        "Training mix": counts,
        "Its reverse": np.sort(counts)[np.argsort(np.argsort(-counts, kind="stable"))],
        "The same counts, shuffled": np.random.default_rng(0).permutation(counts),
        "Balanced": np.ones(len(counts)),
    }


def draws(labels, mix, seed, times):
    """Rows in this mix, with 100 of its largest class."""
    for draw in range(times):
        random, sizes = np.random.default_rng([seed, draw]), np.rint(100 * mix / mix.max())
        members = (random.permutation(np.flatnonzero(labels == c)) for c in range(len(mix)))
        yield np.concatenate([m[: int(n)] for m, n in zip(members, sizes, strict=True)])


def scored(seed):
    """A model's training counts, and its balanced logits and the labels on the test split."""
    files = sorted(data("cifar100-lt").glob("test/*/*"))
    model = tailwise.load(trained(f"cifar100-lt-{seed}", data("cifar100-lt"), seed=seed))
    counts = [len([*data("cifar100-lt").glob(f"train/{name}/*")]) for name in model.classes]
    labels = np.array([model.classes.index(file.parent.name) for file in files])
    return counts, np.log(model.predict_proba(files, prior="balanced").clip(1e-30)), labels


def main():
    models, rows = [scored(seed) for seed in range(3)], []
    counts = np.array(models[0][0])
    for name, mix in mixes(counts).items():
        accuracies = []
        for seed, (_, logits, labels) in enumerate(models):
            for chosen in draws(labels, mix, seed, 5):
                plain, ours = em_mix(logits[chosen]), estimate_mix(logits[chosen], counts.tolist())
                priors = (np.ones(len(mix)), plain, ours, mix)
                answers = [(logits[chosen] + np.log(prior)).argmax(1) for prior in priors]
                accuracies.append([(answer == labels[chosen]).mean() for answer in answers])
        rows.append([name, *map(percent, np.mean(accuracies, 0))])
    save("priors", ["Mix", "`balanced`", "Plain EM", "`estimate`", "The true prior"], rows)
