"""PyTorch behind the runner contract, so that it can stand in for a graph in the real pipeline."""

import torch
from torch import nn

from octengines import Graph, Runner
from octengines.runner import Array


class TorchRunner(Runner):
    def __init__(self, graph: Graph, module: nn.Module) -> None:
        super().__init__(graph)
        self._module = module

    @torch.no_grad()
    def _run_batch(self, batch: Array) -> dict[str, Array]:
        return {name: tensor.numpy() for name, tensor in self._module(torch.tensor(batch)).items()}

    def _release(self) -> None:
        del self._module
