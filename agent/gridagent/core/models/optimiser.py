"""Gradient steps on a module's weights as one flat tensor."""

import math

import torch
from torch import Tensor, nn

from gridagent.core.models.weights import Architecture

_MAX_GRADIENT_NORM = 1.0


def flatten(module: nn.Module, architecture: Architecture) -> tuple[Tensor, Tensor]:
    """Make the module's parameters, and their gradients, views of two flat tensors."""
    parameters = dict(module.named_parameters())
    shapes = {name: tuple(parameter.shape) for name, parameter in parameters.items()}
    if shapes != {tensor.name: tensor.shape for tensor in architecture.tensors}:
        raise ValueError(f"the module's parameters are not those of {architecture.name}: {shapes}")
    flat, gradient = torch.zeros(architecture.size), torch.zeros(architecture.size)
    start = 0
    for tensor in architecture.tensors:
        part = slice(start, start + tensor.size)
        parameters[tensor.name].data = flat[part].view(tensor.shape)
        parameters[tensor.name].grad = gradient[part].view(tensor.shape)
        start = part.stop
    return flat, gradient


class Adam:
    """Adam with a clipped gradient. `torch.optim` would load torch's compiler into every child process."""

    def __init__(self, weights: Tensor, rate: float) -> None:
        self._weights, self.rate, self.steps = weights, rate, 0
        self.moments = torch.zeros(2, len(weights))
        self._mean, self._square = self.moments

    def step(self, gradient: Tensor) -> None:
        norm = float(gradient.dot(gradient)) ** 0.5
        if not math.isfinite(norm):
            return
        if norm > _MAX_GRADIENT_NORM:
            gradient = gradient * (_MAX_GRADIENT_NORM / norm)
        self.steps += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient * gradient, 0.001)
        spread = (self._square / (1 - 0.999**self.steps)).sqrt_().add_(1e-8)
        self._weights.addcdiv_(self._mean, spread, value=-self.rate / (1 - 0.9**self.steps))
