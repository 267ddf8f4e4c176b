"""The steps of an integer network as torch modules. They hold buffers, and nothing to train."""

import torch
from torch import nn

from constructor.model.integer import CAST_LIMIT, IntegerDense, Quantiser
from constructor.model.layers import Dense


class Quantise(nn.Module):
    """From float32 features to the int32 inputs of layer 1, as `Quantiser` does it."""

    factor: torch.Tensor
    origin: torch.Tensor
    low: torch.Tensor
    high: torch.Tensor
    centre: torch.Tensor
    gain: torch.Tensor

    def __init__(self, quantiser: Quantiser) -> None:
        super().__init__()
        for name, array in vars(quantiser).items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        steps = (features * self.factor).nan_to_num(-CAST_LIMIT).clamp(-CAST_LIMIT, CAST_LIMIT)
        codes = (steps.round().to(torch.int32) - self.origin).clamp(self.low, self.high)
        return (codes - self.centre) * self.gain


class IntegerLinear(nn.Module):
    """A layer with int8 weights and int32 sums. A hidden one shifts, clips and amplifies them."""

    weight: torch.Tensor
    bias: torch.Tensor
    divisor: torch.Tensor
    top: torch.Tensor
    gain: torch.Tensor

    def __init__(self, layer: Dense) -> None:
        super().__init__()
        arrays = {"weight": layer.weight, "bias": layer.bias}
        if isinstance(layer, IntegerDense):
            arrays |= {"divisor": 1 << layer.shift, "top": layer.top, "gain": layer.gain}
        self.hidden = isinstance(layer, IntegerDense)
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        sums = inputs @ self.weight.to(torch.int32).T + self.bias
        if not self.hidden:
            return sums
        return torch.minimum(sums.clamp(min=0) // self.divisor, self.top) * self.gain
