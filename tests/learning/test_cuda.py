"""What only an NVIDIA GPU can show. `python -m benchmarks check_gpu` holds it against the CPU."""

from itertools import tee

import pytest
import torch
from helpers import write_folder

from tailwise.collection.image_set import ImageSet
from tailwise.config import read_recipe, resolve
from tailwise.data.manifest import Entry
from tailwise.learning.engine import Engine
from tailwise.learning.hardware import exact_convolutions, seeded
from tailwise.learning.learners.tuning import image_trainer
from tailwise.learning.loop import replay
from tailwise.learning.loop.head import TrainableHead
from tailwise.learning.torch_encoder import new_backbone
from tailwise.model.scorer import HeadSpec

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("images"), {"ant": 40, "bee": 16, "cat": 8})
    return ImageSet.of([Entry(str(p), p.parent.name) for p in sorted(folder.glob("*/*"))])


def trainer_of(images, bf16, **changes):
    small = {"backbone": "resnet8", "batch_size": 16, "epochs": 5, "lr": 0.01}
    options = resolve(read_recipe("cifar-lt") | small | changes)
    with seeded(0):
        head = TrainableHead(HeadSpec.of(options, 64, 3))
        engine = Engine.alone(torch.device("cuda"), bf16)
        return image_trainer(new_backbone(options), head, images, options, engine)


@pytest.mark.parametrize(
    ("bf16", "changes"),
    [
        (False, {}),
        (True, {}),
        (False, {"loss": "ldam", "head": "cosine", "contrastive": "supcon", "optimizer": "adamw"}),
        (False, {"loss": "focal", "contrastive": "proco-outside", "penalty_strength": 0.01}),
    ],
)
def test_replayed_steps_train_as_plain_ones_do(images, monkeypatch, bf16, changes):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    histories = []
    for plain_calls in (replay._PLAIN_CALLS, 1000):
        monkeypatch.setattr(replay, "_PLAIN_CALLS", plain_calls)
        trainer = trainer_of(images, bf16, **changes)
        with exact_convolutions():
            trainer.run()
        assert hasattr(trainer._gradients, "_result") == (plain_calls < 1000)
        assert trainer.model.encoder.network.stem[1].num_batches_tracked == trainer.plan.steps
        histories.append([line["loss"] for line in trainer._history])
    assert histories[0] == pytest.approx(histories[1], rel=0.02)


def test_a_step_never_waits_for_the_gpu(images):
    trainer = trainer_of(images, True, batch_size=4)
    batches, ahead = tee(trainer.plan.batches(0, 0, 1))
    trainer.source._at_once = 2
    try:
        for number, (batch, views) in enumerate(
            zip(batches, trainer.source.load(ahead), strict=True)
        ):
            trainer.step(batch, views)
            torch.cuda.set_sync_debug_mode("error" if number > replay._PLAIN_CALLS else "default")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer._totals["loss"].isfinite()
