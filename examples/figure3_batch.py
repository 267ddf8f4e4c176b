"""Many small networks trained as one batched model, for figure3.py.

Nearly all the work is in the first layers, which share their input and so form one wide layer.
Five pixels in six are 0, so its two products are sparse. The gradients are written out by hand,
since autograd would keep a gradient as large as that layer, and copy slices of it at every step.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from scipy import sparse

ACTIVATIONS = ("relu", "leaky_relu", "sigmoid", "tanh")
SLOPE = 0.2
_TILE = 64  # Layer-1 nodes at a time: their sums fit in registers, and their weights in the cache.


class Batch:
    """A two-class network for each size, activation and run, with its own random start.

    Networks of one size lie along the axis ``copies``, by activation and then by run. Values have
    the rows on their last axis. Layer 2 is padded to the widest one; a padding node has no
    outgoing weights, and so no effect.

    first: (copies, tiles, inputs, nodes of a tile), all sizes in a row; the last input is the bias.
    second: for each size, (copies, widest, its layer-1 nodes).
    third: (sizes * copies, 2, widest).
    """

    def __init__(self, sizes: Sequence[tuple[int, int]], runs: int, pixels: int, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)

        def start(fan_in: int | torch.Tensor, *shape: int) -> torch.Tensor:
            return torch.randn(shape, generator=generator) / fan_in**0.5

        self.copies = len(ACTIVATIONS) * runs
        ends = [0, *accumulate(first for first, _ in sizes)]
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        widths = torch.tensor([second for _, second in sizes])
        widths = widths.repeat_interleave(self.copies).view(-1, 1, 1)
        widest = int(widths.max())
        self.real = (torch.arange(widest) < widths).float()

        self.first = start(pixels, self.copies, -(-ends[-1] // _TILE), pixels + 1, _TILE)
        self.first[:, :, -1] = 0
        self.second = [start(first, self.copies, widest, first) for first, _ in sizes]
        self.second_bias = torch.zeros(len(sizes), self.copies, widest, 1)
        self.third = start(widths, len(widths), 2, widest) * self.real
        self.third_bias = torch.zeros(len(widths), 2, 1)

    def weights(self) -> list[torch.Tensor]:
        """Every tensor that training changes."""
        return [self.first, *self.second, self.second_bias, self.third, self.third_bias]

    def forward(self, rows: sparse.csr_array) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Both hidden layers and the logits, for ``rows`` from `inputs`."""
        count = rows.shape[0]
        one = torch.empty(self.copies, self.first.shape[1] * _TILE, count)
        rows_times = _product_with(rows)
        for tile, out in zip(self.first.flatten(0, 1), one.view(-1, _TILE, count), strict=True):
            out.copy_(rows_times(tile).T)
        _activate(one, axis=0)
        two = torch.empty(*self.second_bias.shape[:-1], count)
        for weight, span, out in zip(self.second, self.spans, two, strict=True):
            torch.bmm(weight, one[:, span], out=out)
        _activate(two.add_(self.second_bias), axis=1)
        return one, two, torch.baddbmm(self.third_bias, self.third, two.flatten(0, 1))

    def step(self, rows: sparse.csr_array, labels: torch.Tensor, rate: float) -> None:
        """One step of plain SGD on each network's mean cross-entropy."""
        one, two, logits = self.forward(rows)
        # With two classes, the softmax's gradient is one number a row, with both signs.
        push = (labels - torch.sigmoid(logits[:, 1] - logits[:, 0])) * (rate / len(labels))
        at_logits = torch.stack([-push, push], dim=1)

        at_two = (self.third.mT @ at_logits).view_as(two)
        self.third += (at_logits @ two.flatten(0, 1).mT) * self.real
        self.third_bias += at_logits.sum(dim=-1, keepdim=True)
        _back_through(at_two, two, axis=1)
        self.second_bias += at_two.sum(dim=-1, keepdim=True)

        for weight, span, above in zip(self.second, self.spans, at_two, strict=True):
            values = one[:, span]
            at_one = weight.mT @ above
            weight.baddbmm_(above, values.mT)
            # Layer 1's values are not needed again, so its gradient takes their place.
            _back_through(at_one, values, axis=0, out=values)
        one[:, self.spans[-1].stop :] = 0
        pixels_times = _product_with(rows.T.tocsr())
        at_tiles = one.view(-1, _TILE, len(labels))
        for tile, at_tile in zip(self.first.flatten(0, 1), at_tiles, strict=True):
            tile += pixels_times(at_tile.T.contiguous())

    def score(self, rows: sparse.csr_array, labels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The mean loss and the number of wrong rows, both of shape (sizes, activations, runs)."""
        blocks = (rows[start : start + 500] for start in range(0, len(labels), 500))
        logits = torch.cat([self.forward(block)[2] for block in blocks], dim=-1)
        lead = (logits[:, 1] - logits[:, 0]).double() * (2 * labels - 1)
        shape = (len(self.spans), len(ACTIVATIONS), -1)
        loss = torch.nn.functional.softplus(-lead).mean(dim=-1)
        return loss.view(shape).numpy(), (~(lead > 0)).sum(dim=-1).view(shape).numpy()


def inputs(images: np.ndarray) -> sparse.csr_array:
    """The pixels of each image, and a 1 for the bias."""
    return sparse.csr_array(np.column_stack([images, np.ones(len(images))]), dtype=np.float32)


def _product_with(matrix: sparse.csr_array) -> Callable[[torch.Tensor], torch.Tensor]:
    """``dense -> matrix @ dense``, as a weighted sum of the rows that each sparse row names."""
    columns, starts, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    return lambda dense: torch.embedding_bag(
        dense, columns, starts, per_sample_weights=values, include_last_offset=True
    )[0]


def _activate(values: torch.Tensor, axis: int) -> None:
    relu, leaky, sigmoid, tanh = values.chunk(len(ACTIVATIONS), axis)
    relu.relu_()
    torch.nn.functional.leaky_relu_(leaky, SLOPE)
    sigmoid.sigmoid_()
    tanh.tanh_()


def _back_through(
    gradient: torch.Tensor, values: torch.Tensor, axis: int, out: torch.Tensor | None = None
) -> None:
    """Multiply ``gradient`` by each activation's derivative, which its ``values`` determine."""
    tensors = (gradient, values, gradient if out is None else out)
    relu, leaky, sigmoid, tanh = zip(
        *(tensor.chunk(len(ACTIVATIONS), axis) for tensor in tensors), strict=True
    )
    aten = torch.ops.aten
    aten.threshold_backward.grad_input(*relu[:2], 0, grad_input=relu[2])
    aten.leaky_relu_backward.grad_input(*leaky[:2], SLOPE, True, grad_input=leaky[2])
    aten.sigmoid_backward.grad_input(*sigmoid[:2], grad_input=sigmoid[2])
    aten.tanh_backward.grad_input(*tanh[:2], grad_input=tanh[2])
