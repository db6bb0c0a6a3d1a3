"""A paragraph for the methods section of a paper, written from what a run did."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from tailwise.config import CIFAR_RESNETS, Options
from tailwise.console import counted, listed, some_of
from tailwise.learning.learners.pooling_settings import BATCH, LEARNING_RATE, MOST_EPOCHS, QUERIES
from tailwise.report.examples import Examples
from tailwise.report.label_notes import ScoredSample
from tailwise.report.shortcut_notes import shortcut_notes
from tailwise.report.trials_table import WHOLE, chosen_on_scored_images, member_name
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
    labels = None if run.is_from_labels else metrics.get("labels")
    if labels and (labels["added"] or labels["relabelled"]):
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
    kept = [one for one in (run.metrics.get("pooling") or {}).get("tried", ()) if one["share"]]
    has_head = not kept or any(member_name(one) == WHOLE for one in kept)
    if has_head or options.mode != "frozen":
        yield _network(options)
        yield from _training(options)
    else:
        yield f"Features came from the pretrained network {_cited(options.backbone)}, kept frozen."
    if blocks := [str(one["block"]) for one in kept if one["block"]]:
        yield (
            f"The patch tokens of {'each of blocks' if blocks[1:] else 'block'} {listed(blocks)} "
            f"were pooled by {QUERIES} attention queries, trained with {_losses(options)} for at "
            f"most {MOST_EPOCHS} epochs with AdamW (learning rate {LEARNING_RATE:g}, batch size "
            f"{BATCH}, seed {options.seed}). The pooled tokens were whitened, and classified by "
            "the nearest class mean."
        )
    if any(one.get("view") == "subject" for one in kept):
        yield (
            "A linear discriminant of patch tokens, taught from image labels alone, located each "
            "image's subject. Small subjects were cropped from the original, encoded again, and "
            "classified by the nearest class mean."
        )
    if kept[1:]:
        shares = [f"{_member(one)} ({percent(one['share'], 0)})" for one in kept]
        yield f"The model blends the scores from {listed(shares)}."
    if parts := [p["part"] for p in run.metrics.get("thorough", {}).get("tried", ()) if p["kept"]]:
        yield f"Where it was unsure, it also used {listed(parts)}."


def _member(one: dict[str, Any]) -> str:
    if one.get("view") == "subject":
        return "the cropped subject"
    return f"block {one['block']}" if one["block"] else "the whole image"


def _losses(options: Options) -> str:
    loss = _LOSSES.get(options.loss, f"the {options.loss} loss")
    second = _SECOND_LOSSES.get(options.contrastive.partition("-")[0])
    return f"{loss} and {second}" if second else loss


def _training(options: Options) -> Iterator[str]:
    optimizer = {"adamw": "AdamW", "sgd": "SGD"}[options.optimizer]
    epochs = f"{options.epochs:,} epoch{'s' if options.epochs > 1 else ''}"
    yield (
        f"Training used {_losses(options)}, for {epochs} with {optimizer} (learning rate "
        f"{options.lr:g}, batch size {options.batch_size}, seed {options.seed})."
    )
    if options.sampler != "natural":
        sampler = _SAMPLERS.get(options.sampler, f"{options.sampler} sampling")
        yield f"Batches were drawn by {sampler}."
    if steps := [step for step in options.augment if options.flip or step != "flip"]:
        but = "" if options.color else ", leaving out every change of colour"
        yield f"Images were augmented ({', '.join(steps)}){but}."


def _cited(backbone: str) -> str:
    if backbone in CIFAR_RESNETS:
        return f"{CIFAR_RESNETS[backbone]} (He et al. 2016)"
    name = PurePath(backbone).name
    return f"{name} (Oquab et al. 2023)" if "dinov2" in name.lower() else name


def _network(options: Options) -> str:
    head, name = f"a {options.head} classifier", _cited(options.backbone)
    if options.backbone == "pixels":
        return f"We fitted {head} to their pixels."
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
    splits = run.details["diagnosis"]["splits"]
    examples = Examples()
    examples.read_manifest(run.rows(run_folder.MANIFEST))
    folds, units = len(examples.folds - {""}), examples.units
    images, source = counted(metrics["images"], "image"), metrics["evaluated_on"]
    if source == "cross-validation":
        yield (
            f"We scored it by {folds}-fold cross-validation of {images}, and then "
            "fitted the final model to all training images."
        )
    elif splits[source]:
        kind = "test" if source == "test" else "validation"
        yield f"We scored it on a separate {kind} set of {images}."
    else:
        yield f"We held out {images} of these to score it."
    if sample := ScoredSample.of(run):
        yield sample.sentences()
    if chosen_on_scored_images(metrics):
        yield (
            "The parts of the model were chosen on the same held-out images that give the score, "
            "which may raise it a little."
        )
    elif metrics.get("pooling"):
        yield "The parts of the model were chosen without the images that give the score."
    if units < sum(one["train"] for one in metrics["per_class"].values()):
        yield (
            "Images of one group, or found to belong together, were not counted as independent, so "
            f"the training images made {counted(units, 'independent example')}."
        )
        if not splits.get(source):
            yield "No split divided any of them."
    if leaks := (metrics.get("bursts") or {}).get("leaks"):
        yield f"Of the scored images, {leaks:,} had a near-copy among the training images."
    if shared := run.details["diagnosis"]["leaked_groups"]:
        yield f"The splits shared {counted(len(shared), 'group')}."
    if metrics["calibrated"]:
        others = (
            "held-out images other than the test set" if source == "test" else "the scored images"
        )
        yield f"The model's probabilities were calibrated on {others}."
    scored = sum(one["recall"] is not None for one in metrics["per_class"].values())
    yield (
        f"Balanced accuracy, the mean recall of the {counted(scored, 'class')} scored, was "
        f"{percent(metrics['balanced_accuracy'])} (95% interval "
        f"{span(metrics['intervals']['balanced_accuracy'], 0)})."
    )
    if metrics["few"] not in (None, metrics["balanced_accuracy"]):
        yield (
            f"For classes with fewer than {metrics['shots'][0]} training images it was "
            f"{percent(metrics['few'])} ({span(metrics['intervals']['few'], 0)})."
        )
    if (taxa := metrics.get("taxa")) and taxa["answered"]:
        yield (
            f"Answering with the narrowest taxon whose probability reached "
            f"{taxa['min_confidence']}, it answered {percent(taxa['answered'], 0)} of images in "
            f"the training mix, and {percent(taxa['right'])} of those answers were right."
        )
    for note in shortcut_notes(run.shortcuts):
        yield (
            f"The images of {some_of(note.classes)} differed from the others in how they were "
            "made, which may have raised the score."
        )
