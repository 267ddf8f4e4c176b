"""Where the windows of a convolution or a pool lie."""

import itertools
from dataclasses import dataclass

import numpy as np

from constructor.proof.graphs.steps import Rows, Site
from constructor.proof.readers.onnx_values import require


@dataclass(frozen=True)
class Windows:
    """``counts`` windows along each axis. With ``overhang`` the last pass the stated padding."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[int, int], ...]
    counts: tuple[int, ...]
    overhang: bool

    def taps(self, values: np.ndarray, fill: float) -> list[np.ndarray]:
        """For each place in the kernel, what it sees of ``values`` in all windows."""
        if any(map(any, self.pads)):
            values = np.pad(values, ((0, 0), (0, 0), *self.pads), constant_values=fill)
        axes = zip(self.kernel, self.strides, self.dilations, self.counts, strict=True)
        slices = [
            [slice(i * gap, i * gap + (count - 1) * stride + 1, stride) for i in range(size)]
            for size, stride, gap, count in axes
        ]
        return [values[:, :, *place] for place in itertools.product(*slices)]


def read_windows(site: Site, x: Rows, kernel: tuple[int, ...] | None = None) -> Windows:
    """The windows of a pool, or of a convolution whose weights have the shape ``kernel``."""
    sizes, stated = x.shape[1:], tuple(site.get("kernel_shape", kernel or ()))
    n, mode = len(sizes), site.get("auto_pad", "NOTSET")
    strides, gaps = (tuple(site.get(name, [1] * n)) for name in ("strides", "dilations"))
    pads = site.get("pads", [0] * 2 * n)
    require(n and kernel in (None, stated) and len(pads) == 2 * n, "its kernel does not fit")
    require(min(*stated, *strides, *gaps) > 0 <= min(pads), "its windows are not well formed")
    plain = not (any(pads) or site.get("ceil_mode")) and (mode == "VALID" or max(gaps) == 1)
    known = mode == "NOTSET" or (mode in ("VALID", "SAME_UPPER", "SAME_LOWER") and plain)
    require(known, "runtimes differ on its auto_pad")
    ends, counts, overhang = [], [], False
    for size, width, stride, gap, before, after in zip(
        sizes, stated, strides, gaps, pads[:n], pads[n:], strict=True
    ):
        span = (width - 1) * gap + 1
        if mode.startswith("SAME"):
            both = (size - 1) // stride * stride + span - size
            require(both >= 0, "runtimes differ on its auto_pad")
            before = (both + (mode == "SAME_LOWER")) // 2
            after = both - before
        room = size + before + after - span
        require(room >= 0, "its kernel is larger than its input")
        extra = -room % stride if site.get("ceil_mode") else 0
        if kernel is None:
            inside = room + extra < size + before and before < span
            require(inside and (gap == 1 or not before + after + extra), "a window may be empty")
        ends.append((before, after + extra))
        counts.append((room + extra) // stride + 1)
        overhang |= extra > 0
    return Windows(stated, strides, gaps, tuple(ends), tuple(counts), overhang)
