"""AdamW and SGD through PyTorch's functions. Its classes import its compiler, which is slow."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from tailwise.config import LearningOptions

_MOMENTUM, _BETAS, _EPSILON = 0.9, (0.9, 0.999), 1e-8


class Optimizer:
    """Its state has the layout of PyTorch's own, which released checkpoints hold."""

    def __init__(self, parameters: list[nn.Parameter], options: LearningOptions) -> None:
        self._parameters, self._options = parameters, options
        self._state: dict[int, dict[str, Tensor]] = {}
        self._fused = parameters[0].device.type in ("cpu", "cuda", "mps")

    def take_gradients(self) -> dict[int, Tensor]:
        """Return the parameters' gradients by number, and clear them."""
        gradients = {n: p.grad for n, p in enumerate(self._parameters) if p.grad is not None}
        for parameter in self._parameters:
            parameter.grad = None
        return gradients

    @torch.no_grad()
    def step(self, gradients: dict[int, Tensor], lr: float) -> None:
        parameters: list[Tensor] = [self._parameters[number] for number in gradients]
        for number in gradients.keys() - self._state.keys():
            self._state[number] = self._start(self._parameters[number])
        shared: dict[str, Any] = {"lr": lr, "weight_decay": self._options.weight_decay}

        def kept(name: str) -> list[Any]:
            return [self._state[number][name] for number in gradients]

        if self._options.optimizer == "sgd":
            shared |= {"momentum": _MOMENTUM, "dampening": 0.0, "nesterov": False}
            sgd(
                parameters, [*gradients.values()], kept("momentum_buffer"), **shared, maximize=False
            )
        else:
            shared |= {"beta1": _BETAS[0], "beta2": _BETAS[1], "eps": _EPSILON, "amsgrad": False}
            moments = kept("exp_avg"), kept("exp_avg_sq"), list[Tensor](), kept("step")
            shared |= {"fused": self._fused, "maximize": False}
            adamw(parameters, [*gradients.values()], *moments, **shared)

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for number, values in saved["state"].items():
            start = self._start(self._parameters[number])
            self._state[number] = {name: room.copy_(values[name]) for name, room in start.items()}

    def _start(self, parameter: Tensor) -> dict[str, Tensor]:
        if self._options.optimizer == "sgd":
            return {"momentum_buffer": torch.zeros_like(parameter)}
        step = torch.zeros(
            (), dtype=torch.float32, device=parameter.device if self._fused else None
        )
        return {"step": step} | {n: torch.zeros_like(parameter) for n in ("exp_avg", "exp_avg_sq")}
