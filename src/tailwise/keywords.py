"""The options as keywords. docs/write_reference.py writes this from the dataclasses."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from tailwise import config


class DataKeywords(TypedDict, total=False):
    path_column: str | None
    label_column: str | None
    group_column: str | None
    group_pattern: str | None
    split_column: str | None
    class_level: int | Literal["last"]
    boxes: str | os.PathLike[str] | None
    root: str | os.PathLike[str] | None
    encoding: str | None
    imbalance_factor: float


class TrainKeywords(DataKeywords, total=False):
    mode: Literal["frozen", "adapter", "full"]
    head: Literal["cosine", "linear"]
    loss: config.LossName
    contrastive: config.ContrastiveName
    sampler: config.SamplerName
    alpha: float
    temperature: float
    projection: Sequence[int]
    scale: float
    penalty: Literal["l2", "l1", "elastic-net"]
    penalty_strength: float
    epochs: int
    batch_size: int
    optimizer: Literal["adamw", "sgd"]
    lr: float
    weight_decay: float
    schedule: Literal["cosine", "step"]
    warmup: float
    seed: int
    backbone: str | os.PathLike[str]
    pretrained: bool
    image_size: int
    resize: config.Resize
    pooling: bool
    thorough: bool
    augment: Sequence[config.Augmentation] | None
    contrastive_augment: Sequence[config.Augmentation] | None
    flip: bool
    color: bool
    rare_augment: bool
    find_bursts: bool
    background: str | None
    labels: str | os.PathLike[str] | None
    taxonomy: str | os.PathLike[str] | None
    unlabelled: str | os.PathLike[str] | None
    holdout: float
    shots: Sequence[int]
    device: str
    devices: int
    precision: config.Precision
    tensorboard: bool


class RuleKeywords(TypedDict, total=False):
    prior: str | os.PathLike[str] | Mapping[str, float] | None
    only: Sequence[str] | None
    costs: str | os.PathLike[str] | Mapping[str, float] | None
    max_missed: float | None


class EvaluateKeywords(RuleKeywords, DataKeywords, total=False):
    pass


class LoadKeywords(RuleKeywords, total=False):
    abstain: bool
    min_confidence: float | None
    coverage: float | None


class AnswerKeywords(LoadKeywords, DataKeywords, total=False):
    pass


class PredictKeywords(AnswerKeywords, total=False):
    labels: str | os.PathLike[str] | None
    groups: str | os.PathLike[str] | None
    counts: str | os.PathLike[str] | None
    sort_into: str | os.PathLike[str] | None
    link: bool
    gap: float | None
    format: Literal["timelapse", "camtrap-dp"] | None
    utc_offset: float | None
    device: str
    devices: int
    precision: str | None
    overwrite: bool
