import pytest
import torch

from tailwise.config import LearningOptions
from tailwise.learning.loop.optimizer import Optimizer


@pytest.mark.parametrize("name", ["adamw", "sgd"])
@pytest.mark.parametrize("alone_for", [0, 3])
def test_it_steps_as_pytorch_does_and_continues_from_its_state(name, alone_for):
    theirs, ours = (torch.nn.Linear(4, 3) for _ in range(2))
    kind, more = (torch.optim.SGD, {"momentum": 0.9}) if name == "sgd" else (torch.optim.AdamW, {})
    reference = kind(theirs.parameters(), 0.1, weight_decay=0.2, **more)
    optimizer = Optimizer([*ours.parameters()], LearningOptions(optimizer=name, weight_decay=0.2))
    for step, batch in enumerate(torch.randn(6, 5, 4)):
        if step == alone_for:
            ours.load_state_dict(theirs.state_dict())
            optimizer.load_state_dict(reference.state_dict())
        reference.zero_grad()
        theirs(batch).square().sum().backward()
        reference.step()
        if step >= alone_for:
            ours(batch).square().sum().backward()
            optimizer.step(optimizer.take_gradients(), 0.1)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
