"""A paragraph for the methods section of a paper, written from what a run did."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from tailwise.config import CIFAR_RESNETS, Options
from tailwise.console import counted, some_of
from tailwise.report.wording import percent, span
from tailwise.runs import run_folder
from tailwise.runs.run import Run

# How each work is cited in the text, and its reference.
_WORKS = {
    "Cao et al. 2019": "Learning imbalanced datasets with label-distribution-aware margin loss. "
    "NeurIPS.",
    "Chawla et al. 2002": "SMOTE: synthetic minority over-sampling technique. Journal of "
    "Artificial Intelligence Research.",
    "Cui et al. 2019": "Class-balanced loss based on effective number of samples. CVPR.",
    "Du et al. 2024": "Probabilistic contrastive learning for long-tailed visual recognition. "
    "IEEE Transactions on Pattern Analysis and Machine Intelligence.",
    "He et al. 2016": "Deep residual learning for image recognition. CVPR.",
    "Hu et al. 2022": "LoRA: low-rank adaptation of large language models. ICLR.",
    "Khosla et al. 2020": "Supervised contrastive learning. NeurIPS.",
    "Lin et al. 2017": "Focal loss for dense object detection. ICCV.",
    "Menon et al. 2021": "Long-tail learning via logit adjustment. ICLR.",
    "Oquab et al. 2023": "DINOv2: learning robust visual features without supervision. "
    "arXiv:2304.07193.",
}
_LOSSES = {
    "logit-adjusted": "the logit-adjusted loss (Menon et al. 2021)",
    "class-balanced": "the class-balanced loss (Cui et al. 2019)",
    "focal": "the focal loss (Lin et al. 2017)",
    "ldam": "the LDAM loss (Cao et al. 2019)",
}
_SECOND_LOSSES = {
    "proco": "the probabilistic contrastive loss ProCo (Du et al. 2024)",
    "supcon": "the supervised contrastive loss (Khosla et al. 2020)",
}
_SAMPLERS = {"smote": "SMOTE (Chawla et al. 2002)", "over-sampling": "over-sampling"}
_SAMPLERS |= {"under-sampling": "under-sampling"}


class Methods(NamedTuple):
    paragraph: str
    references: list[str]


def methods_of(run: Run) -> Methods:
    text = " ".join([*_data(run), *_model(run), *_scoring(run)])
    references = [f"{cited}. {work}" for cited, work in _WORKS.items() if cited in text]
    return Methods(text, references)


def _data(run: Run) -> Iterator[str]:
    sizes, metrics = run.details["diagnosis"]["classes"].values(), run.metrics
    yield (
        f"We trained an image classifier with tailwise {run.details['tailwise']} on "
        f"{counted(sum(sizes), 'labelled image')} in {counted(len(sizes), 'class')}, with "
        f"{min(sizes):,} to {max(sizes):,} images per class."
    )
    if (labels := metrics.get("labels")) and (labels["added"] or labels["relabelled"]):
        yield (
            f"On review, {counted(labels['added'], 'image')} had been added and "
            f"{labels['relabelled']:,} relabelled."
        )
    if (pool := metrics.get("unlabelled")) and pool["kept"]:
        yield f"It also learnt from {counted(pool['used'], 'unlabelled image')}, by self-training."


def _model(run: Run) -> Iterator[str]:
    options = run.options
    how = "cropped to their centre" if options.resize == "center-crop" else "scaled and padded"
    yield f"Images were {how} to a square of {options.image_size} pixels."
    yield _network(options)
    loss = _LOSSES.get(options.loss, f"the {options.loss} loss")
    if second := _SECOND_LOSSES.get(options.contrastive.partition("-")[0]):
        loss += f" and {second}"
    epochs = f"{options.epochs:,} epoch{'s' * (options.epochs > 1)}"
    optimizer = {"adamw": "AdamW", "sgd": "SGD"}[options.optimizer]
    yield (
        f"Training used {loss}, for {epochs} with {optimizer} (learning "
        f"rate {options.lr:g}, batch size {options.batch_size}, seed {options.seed})."
    )
    if options.sampler != "natural":
        sampler = _SAMPLERS.get(options.sampler, f"{options.sampler} sampling")
        yield f"Batches were drawn by {sampler}."
    if steps := [step for step in options.augment if options.flip or step != "flip"]:
        but = "" if options.color else ", leaving out every change of colour"
        yield f"Images were augmented ({', '.join(steps)}){but}."
    if kept := [one for one in (run.metrics.get("pooling") or {}).get("tried", ()) if one["share"]]:
        whole = [one["block"] for one in kept if one.get("view") != "subject"]
        yield from _pooling(whole)
        if len(whole) < len(kept):
            yield (
                "A linear discriminant of patch tokens, taught from image labels alone, located "
                "each image's subject. Small subjects were cropped from the original and encoded "
                "again, and the nearest class mean of those features joined the classifier."
            )


def _pooling(kept: list[int | None]) -> Iterator[str]:
    if blocks := [str(block) for block in kept if block]:
        use = "was blended with" if None in kept else "replaced"
        yield (
            "With the same losses, eight attention queries learnt to pool the patch tokens of "
            f"{'block' if len(blocks) == 1 else 'each of blocks'} {', '.join(blocks)}. The nearest "
            f"class mean of the pooled tokens, after whitening, {use} that classifier, as chosen "
            "on held-out images other than any test set."
        )


def _network(options: Options) -> str:
    head, name = f"a {options.head} classifier", options.backbone
    if name == "pixels":
        return f"We fitted {head} to their pixels."
    name = (
        f"{CIFAR_RESNETS[name]} (He et al. 2016)" if name in CIFAR_RESNETS else PurePath(name).name
    )
    name += " (Oquab et al. 2023)" * ("dinov2" in name.lower())
    if not options.pretrained:
        return f"We trained the network {name} from random weights, with {head}."
    return {
        "frozen": f"We fitted {head} to features from the pretrained network {name}, kept frozen.",
        "adapter": f"We tuned the pretrained network {name} with low-rank adapters (Hu et al. "
        f"2022) and {head}.",
        "full": f"We fine-tuned all of the pretrained network {name}, with {head}.",
    }[options.mode]


def _scoring(run: Run) -> Iterator[str]:
    metrics = run.metrics
    if not metrics["images"]:
        yield "No image could be held out, so its accuracy was not measured."
        return
    sets, splits = _sets_of(run), run.details["diagnosis"]["splits"]
    images, source = counted(metrics["images"], "image"), metrics["evaluated_on"]
    if source == "cross-validation":
        yield (
            f"We scored it by {len(sets['fold'])}-fold cross-validation of {images}, and then "
            "fitted the final model to all training images."
        )
    elif splits[source]:
        kind = "test" if source == "test" else "validation"
        yield f"We scored it on a separate {kind} set of {images}."
    else:
        yield f"We held out {images} of these to score it."
    found = "images found to belong together"
    together = f"{counted(len(sets['unit']), 'set')} of {found}" * bool(sets["unit"])
    if sets["group"]:
        together = counted(len(sets["group"]), "group") + f" or any {found}" * bool(sets["burst"])
    if together and not splits.get(source):
        yield f"No split divided any of the {together}."
    elif together:
        dependent = "the images of a group" if sets["group"] else found
        yield f"The interval does not count {dependent} as independent."
    if leaks := (metrics.get("bursts") or {}).get("leaks"):
        yield f"Of the scored images, {leaks:,} had a near-copy among the training images."
    if shared := run.details["diagnosis"]["leaked_groups"]:
        yield f"The splits shared {counted(len(shared), 'group')}."
    if metrics["calibrated"]:
        others = "held-out images other than the test set" if source == "test" else "those images"
        yield f"Its probabilities were calibrated on {others}."
    scored = sum(one["recall"] is not None for one in metrics["per_class"].values())
    yield (
        f"Balanced accuracy, the mean recall of the {counted(scored, 'class')} scored, was "
        f"{percent(metrics['balanced_accuracy'])} (95% interval "
        f"{span(metrics['intervals']['balanced_accuracy'])})."
    )
    if metrics["few"] not in (None, metrics["balanced_accuracy"]):
        yield (
            f"For classes with fewer than {metrics['shots'][0]} training images it was "
            f"{percent(metrics['few'])} ({span(metrics['intervals']['few'])})."
        )
    if (taxa := metrics.get("taxa")) and taxa["answered"]:
        yield (
            f"Answering with the narrowest taxon whose probability reached "
            f"{taxa['min_confidence']}, it answered {percent(taxa['answered'])} of images in the "
            f"training mix, and {percent(taxa['right'])} of those answers were right."
        )
    for one in metrics.get("shortcuts", ()):
        yield (
            f"Most images of {some_of(one['classes'])} were {'not ' * one['lacking']}"
            f"{one['trait']}, unlike the others, which may have raised the score."
        )


def _sets_of(run: Run) -> dict[str, set[str]]:
    """The folds, groups, bursts and units of the images that were used."""
    names: dict[str, set[str]] = {"fold": set(), "group": set(), "burst": set(), "unit": set()}
    for row in run.rows(run_folder.MANIFEST):
        for column, own in names.items():
            if row["status"] == "ok" and row.get(column):
                own.add(row[column])
    return names
