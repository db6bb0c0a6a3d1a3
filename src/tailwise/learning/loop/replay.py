"""Running a step as a CUDA graph. A GPU finishes small kernels faster than Python starts them."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

_T = TypeVar("_T")
_PLAIN_CALLS = 3  # in which cuDNN chooses its algorithms and the libraries set themselves up


class Replayed(Generic[_T]):
    """Records the kernels of `function` once, and from then on starts them all with one call.

    Its Python no longer runs. So it must take tensors of fixed shapes, keep all its state in
    tensors that it changes in place, and read no value. Each call overwrites the last result.
    """

    def __init__(self, function: Callable[..., _T], device: torch.device) -> None:
        self._function, self._device, self._calls = function, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> _T:
        with torch.cuda.device(self._device):
            if (calls := self._calls) <= _PLAIN_CALLS:
                self._inputs, self._calls = [tensor.clone() for tensor in inputs], calls + 1
            if calls < _PLAIN_CALLS:
                return self._plainly()
            if calls == _PLAIN_CALLS:
                # Other threads of the program may use the GPU meanwhile.
                with torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                    self._result = self._function(*self._inputs)
            for room, tensor in zip(self._inputs, inputs, strict=True):
                room.copy_(tensor)
            self._graph.replay()
        return self._result

    def _plainly(self) -> _T:
        """Run on the stream that will record, since autograd remembers streams."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*self._inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
