"""From a split manifest to a calibrated model and its scores: shared by train and compare."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from tailwise.config import Options
from tailwise.data.manifest import Entry, Manifest
from tailwise.decisions.assessment import Assessment, Part, label_numbers, learn_from_held_out
from tailwise.decisions.calibration import uncalibrated
from tailwise.heads.trained import cross_validate, train_head
from tailwise.metrics._scores import group_means
from tailwise.models.backbone import Backbone
from tailwise.models.catalog import create_backbone
from tailwise.models.classifier import Scorer
from tailwise.models.head import Head
from tailwise.models.model import Model
from tailwise.training.engine import Engine
from tailwise.training.extraction import cached_features_of, features_of
from tailwise.training.journal import Journal
from tailwise.training.loop import seeded
from tailwise.training.on_images import class_sample, train_network

_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Fitted:
    model: Model
    held_out: Assessment  # val and cross-validation, never test
    evaluated: Assessment
    evaluated_on: str | None
    seconds: float  # to train the final model


class Fitter:
    """Call in every process. Results come in the first one, and None in the others."""

    def __init__(self, manifest: Manifest, options: Options, engine: Engine) -> None:
        self._engine, self._base = engine, options
        self._entries = {split: manifest.used(split) for split in _SPLITS}
        self._classes, self._counts = map(list, zip(*manifest.class_counts().items(), strict=True))
        self._labels = label_numbers(self._entries["train"], self._classes)
        self._features: dict[str, Tensor] = {}
        self._backbone: Backbone | None = _new_backbone(options)

    def fit(self, options: Options, journal: Journal | None) -> Fitted | None:
        return (self._on_features if options.mode == "frozen" else self._on_images)(
            options, journal
        )

    def extract(self) -> None:
        """Frozen mode's only work for the other processes. Does nothing a second time."""
        if self._backbone and self._base.mode == "frozen" and not self._features:
            entries = [entry for split in _SPLITS for entry in self._entries[split]]
            features = cached_features_of(self._backbone, entries, self._engine)
            sizes = [0 if self._engine.rank else len(self._entries[split]) for split in _SPLITS]
            self._features = dict(zip(_SPLITS, features.split(sizes), strict=True))

    def _on_features(self, options: Options, journal: Journal | None) -> Fitted | None:
        self.extract()
        if self._engine.rank or not self._backbone:
            return None
        engine, started = Engine.alone(self._engine.device), time.monotonic()
        features, labels, entries = self._features["train"], self._labels, self._entries["train"]
        head, learnt = train_head(features, labels, len(self._classes), options, engine, journal)
        seconds = time.monotonic() - started

        folds = [entry.fold for entry in entries]
        crossed = [
            Part(
                Scorer.around(other, features[rest], labels[rest]),
                features[rows],
                _pick(entries, rows),
            )
            for other, rest, rows in cross_validate(
                features, labels, len(self._classes), folds, options, engine
            )
        ]
        scorer = Scorer.around(head, features, labels)
        return self._finish(self._backbone, scorer, learnt, options, crossed, seconds)

    def _on_images(self, options: Options, journal: Journal | None) -> Fitted | None:
        engine, entries, started = self._engine, self._entries["train"], time.monotonic()
        # Training changes a backbone, so only the first fit can use the one that is loaded.
        reusable = self._backbone if options.seed == self._base.seed else None
        backbone, self._backbone = reusable or _new_backbone(options), None
        watched = next((split for split in ("val", "test") if self._entries[split]), None)

        def monitor(head: Head) -> dict[str, Any]:
            if not watched:
                return {}
            features = features_of(backbone, self._entries[watched], engine)
            truth = label_numbers(self._entries[watched], self._classes).numpy()
            right = head(features.to(engine.device)).argmax(1).cpu().numpy() == truth
            means = group_means(truth, right, self._counts, options.shots)
            return {f"{watched}_balanced_accuracy": means["all"], f"{watched}_few": means["few"]}

        head, learnt = train_network(
            backbone, entries, self._labels, options, engine, journal, monitor
        )
        seconds = time.monotonic() - started
        rows = class_sample(self._labels)
        sample = features_of(backbone, _pick(entries, rows), engine)
        self._features = {s: features_of(backbone, self._entries[s], engine) for s in _SPLITS[1:]}
        if engine.rank:
            return None
        scorer = Scorer.around(head, sample, self._labels[rows])
        return self._finish(backbone, scorer, learnt, options, [], seconds)

    def _finish(
        self,
        backbone: Backbone,
        scorer: Scorer,
        learnt_log_prior: Tensor | None,
        options: Options,
        crossed: list[Part],
        seconds: float,
    ) -> Fitted:
        start = uncalibrated(learnt_log_prior, len(self._classes))
        model = Model(
            backbone=backbone,
            scorer=scorer,
            classes=self._classes,
            counts=self._counts,
            shots=options.shots,
            calibration=start,
        )
        parts = {
            split: [Part(scorer, self._features[split], entries)] if entries else []
            for split, entries in reversed(self._entries.items())
            if split != "train"
        } | {"cross-validation": crossed}
        held_out = parts["val"] + crossed
        learn_from_held_out(model, held_out)
        on = next((name for name, some in parts.items() if some), None)
        evaluated = Assessment(model, parts[on] if on else [])
        return Fitted(model, Assessment(model, held_out), evaluated, on, seconds)


def _new_backbone(options: Options) -> Backbone:
    with seeded(options.seed):
        return create_backbone(options)


def _pick(entries: Sequence[Entry], rows: Any) -> list[Entry]:
    return [entries[int(row)] for row in rows]
