"""What `--prior estimate` recovers when the test split is resampled to another class mix."""

import numpy as np
from common import Features, percent, save

from tailwise.decisions.mix import em_mix, estimate_mix

own = Features("cifar100-lt")
labels, counts = own.y["test"].numpy(), np.bincount(own.y["train"])
models = [own.fitter.fit(own.options(seed=seed), None).model for seed in range(3)]
reverse = np.sort(counts)[np.argsort(np.argsort(-counts, kind="stable"))]
mixes = {
    "Training mix": counts,
    "Its reverse": reverse,
    "The same counts, shuffled": np.random.default_rng(0).permutation(counts),
    "Balanced": np.ones(len(counts)),
}

rows = []
for name, mix in mixes.items():
    accuracies = []
    for seed, model in enumerate(models):
        logits = model.calibration.balanced_logits(model.scorer(own.x["test"])[0])
        for draw in range(5):
            random, sizes = np.random.default_rng([seed, draw]), np.rint(100 * mix / mix.max())
            members = (random.permutation(np.flatnonzero(labels == c)) for c in range(len(mix)))
            chosen = np.concatenate([m[: int(n)] for m, n in zip(members, sizes, strict=True)])
            plain, ours = em_mix(logits[chosen]), estimate_mix(logits[chosen], model.counts)
            priors = (np.ones(len(mix)), plain.numpy(), ours.numpy(), mix)
            answers = [(logits[chosen].numpy() + np.log(prior)).argmax(1) for prior in priors]
            accuracies.append([(answer == labels[chosen]).mean() for answer in answers])
    balanced, _, estimated, known = means = np.mean(accuracies, 0)
    recovered = f"{(estimated - balanced) / (known - balanced):.0%}" if known > balanced else ""
    rows.append([name, len(chosen), *map(percent, means), recovered])
save(
    "priors",
    ["Mix", "Images", "`balanced`", "Plain EM", "`estimate`", "The true prior", "Gain recovered"],
    rows,
)

found = [own.fitter.fit(own.options(), None).evaluated.metrics("test")["abstention"]]
groups = ("many", "medium", "few", "balanced_accuracy_answered")
header = ["Abstained: many", "Medium", "Few", "Right among the answers"]
save("abstention", header, [[percent(one[group]) for group in groups] for one in found])
