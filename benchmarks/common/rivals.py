"""What a user would otherwise fit. Each returns its balanced accuracy on the test split."""

import time
import warnings

import numpy as np
from PIL import Image

from benchmarks.common.data import embedded
from benchmarks.common.runs import balanced_accuracy

_SIDE, _MARGIN, _BATCH, _RATE = 96, 8, 32, 1e-3


def logistic_regression(folder):
    """With class weights. Three of the run's folds choose C, and whether to read inner blocks."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    images = embedded(folder, pooling=False)
    training, test = images.split("train"), images.split("test")
    folds = [(training.folds != fold, training.folds == fold) for fold in range(1, 4)]
    search = GridSearchCV(
        make_pipeline(
            FunctionTransformer(lambda features, width: features[:, :width]),
            StandardScaler(),
            LogisticRegression(class_weight="balanced"),
        ),
        {
            "functiontransformer__kw_args": [{"width": images.widths[0]}, {"width": images.width}],
            "logisticregression__C": [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1],
        },
        scoring="balanced_accuracy",
        cv=[tuple(map(np.flatnonzero, fold)) for fold in folds],
    )
    with warnings.catch_warnings(action="ignore"):
        answers = search.fit(training.features(), training.labels).predict(test.features())
    return balanced_accuracy(test.labels, answers)


def fine_tuned(folder, cpu_seconds):
    """timm's ResNet-18 in plain PyTorch, with logit adjustment. Only its training is timed."""
    import timm
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    classes = sorted(path.name for path in (folder / "train").iterdir())
    (pixels, labels), (tests, truth) = (_read(folder / s, classes) for s in ("train", "test"))
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(classes))
    network = network.to(memory_format=torch.channels_last)
    mean, std = (torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))

    def scores(batch, top, left):
        cropped = torch.from_numpy(batch[:, top : top + _SIDE, left : left + _SIDE])
        return network(((cropped / 255 - mean) / std).permute(0, 3, 1, 2))

    counts, random = np.bincount(labels), np.random.default_rng(0)
    chances = counts[labels] ** -0.5  # so a class is drawn by the root of its size
    log_prior = torch.tensor(np.log(counts) / 2, dtype=torch.float32)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    started = time.process_time()
    while (done := (time.process_time() - started) / cpu_seconds) < 1:
        optimizer.param_groups[0]["lr"] = _RATE * min(10 * done, (1 + np.cos(np.pi * done)) / 2)
        rows = random.choice(len(labels), _BATCH, p=chances / chances.sum())
        logits = scores(pixels[rows], *random.integers(0, _MARGIN + 1, 2)) + log_prior
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels[rows])).backward()
        optimizer.step()
    network.eval()
    with torch.no_grad():
        batches = np.array_split(tests, 1 + len(tests) // _BATCH)
        answers = torch.cat([scores(some, _MARGIN // 2, _MARGIN // 2) for some in batches])
    return balanced_accuracy(truth, answers.argmax(1).numpy())


def _read(folder, classes):
    files = [file for file in sorted(folder.glob("*/*")) if file.parent.name in classes]
    pixels = [Image.open(file).convert("RGB").resize([_SIDE + _MARGIN] * 2) for file in files]
    return np.stack(pixels), np.array([classes.index(file.parent.name) for file in files])
