"""Rounding a layer's weights to 8-bit steps or to a palette."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from depthpack.graph.layers import INT8_LIMIT, int8_steps
from depthpack.graph.values import Array
from depthpack.schema.arrays import SMALLEST_NORMAL, Floats
from depthpack.schema.precisions import PRECISIONS
from depthpack.schema.records import Precision

_HISTOGRAM_BINS = 1 << 14
_BINS_PER_LEVEL = 32
_LLOYD_ROUNDS = 40
_GROUP_ROWS = 16
_GROUPED = ("pal4", "pal6")
"""With more bits, the groups' palettes would take more bytes than they are worth."""
_EVERY_FP16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)

Snap = Callable[[Floats, slice], Floats]
"""Takes values whose last axis is a range of rows, and gives the nearest levels."""


@dataclass(frozen=True)
class Quantized:
    """A matrix as whole-number codes: int8 multiples of one step per row, or palette indices."""

    codes: Array
    levels: NDArray[np.float16]
    """The steps, or a sorted palette for each of some equal groups of rows."""
    bias_shift: Floats | None = None
    """What to add to the bias, to cancel the mean error that rounding causes."""
    zero_points: NDArray[np.int8] | None = None
    """The int8 code that stands for 0 in each row, unless that is 0."""

    @property
    def is_palette(self) -> bool:
        return bool(self.codes.dtype == np.uint8)

    def values(self) -> Floats:
        levels = self.levels.astype(np.float32)
        if not self.is_palette:
            zero = 0 if self.zero_points is None else self.zero_points[:, None]
            return np.asarray(np.subtract(self.codes, zero, dtype=np.float32) * levels[:, None])
        return np.concatenate(list(map(np.take, levels, np.split(self.codes, len(levels)))))

    def units(self, height: int) -> Floats:
        """What `in_units` divides each row by."""
        return np.ones(height, np.float32) if self.is_palette else self.levels.astype(np.float32)

    def in_units(self, matrix: Floats) -> Floats:
        """A copy as `snapper` takes it, which for int8 is the codes before rounding."""
        scaled = matrix / self.units(len(matrix))[:, None]
        if self.zero_points is not None:
            scaled += self.zero_points[:, None]
        return scaled

    def snapper(self, order: NDArray[np.int64]) -> Snap:
        """For the rows in this order. Calibrated rounding calls it for every tile."""
        if not self.is_palette:
            return lambda values, _: _clip(np.rint(values), INT8_LIMIT)
        levels = self.levels.astype(np.float32)
        if len(levels) == 1:
            nearest = levels[0, _nearest_indices(levels[0], _EVERY_FP16)]
            return lambda values, _: nearest.take(_fp16_bits(values))
        # Laid end to end, far apart, all the palettes take one search.
        reach = float(np.abs(levels).max()) + 1e-6
        starts = np.arange(len(levels)) * 4 * reach
        line = (levels + starts[:, None]).ravel()
        borders, own = (line[1:] + line[:-1]) / 2, starts[order // (len(order) // len(levels))]
        return lambda values, rows: levels.take(
            borders.searchsorted(_clip(values, reach) + own[rows])
        )

    def with_nearest(self, matrix: Floats) -> "Quantized":
        """`matrix` rounded to these levels."""
        if self.is_palette:
            levels = self.levels.astype(np.float32)
            groups = map(_nearest_indices, levels, np.split(matrix, len(levels)))
            return replace(self, codes=np.concatenate(list(groups)))
        steps = self.in_units(matrix)
        np.clip(np.rint(steps, out=steps), -INT8_LIMIT, INT8_LIMIT, out=steps)
        return replace(self, codes=steps.astype(np.int8))


def choose_levels(
    matrix: Floats, precision: Precision, costs: Floats | None = None, *, grouped: bool = False
) -> Quantized:
    """The levels for `matrix`, without codes yet.

    `costs` draws a palette to the weights that matter. Only iOS 18 has `grouped` palettes.
    """
    if PRECISIONS[precision].scheme == "linear":
        steps = np.maximum(int8_steps(matrix), SMALLEST_NORMAL)
        return Quantized(np.empty(0, np.int8), steps.astype(np.float16))
    height, size = _rows_per_palette(matrix, precision, grouped), 1 << PRECISIONS[precision].bits
    costs = None if costs is None else np.broadcast_to(costs, matrix.shape)
    groups = (slice(top, top + height) for top in range(0, len(matrix), height))
    palettes = [_fit_palette(matrix[g], size, None if costs is None else costs[g]) for g in groups]
    return Quantized(np.empty(0, np.uint8), np.array(palettes, np.float16))


def centre_steps(matrix: Floats) -> Quantized:
    """int8 steps from each row's least weight to its greatest, without codes yet.

    A row's outlier lies on one side of 0, so they are finer than steps that reach as far both ways.
    """
    low, high = matrix.min(axis=1, initial=0), matrix.max(axis=1, initial=0)
    steps = np.maximum((high - low) / (2 * INT8_LIMIT), SMALLEST_NORMAL).astype(np.float16)
    zero_points = np.rint(-(high + low) / 2 / steps).astype(np.int8)
    return Quantized(np.empty(0, np.int8), steps, zero_points=zero_points)


def quantize(matrix: Floats, precision: Precision, *, grouped: bool = False) -> Quantized:
    return choose_levels(matrix, precision, grouped=grouped).with_nearest(matrix)


def placeholder(matrix: Floats, precision: Precision, *, grouped: bool = False) -> Quantized:
    """As many bytes as calibrated rounding gives, bias included, without the work."""
    shift = np.zeros(len(matrix), np.float32)
    if PRECISIONS[precision].scheme == "linear":
        return replace(
            centre_steps(matrix), codes=np.zeros(matrix.shape, np.int8), bias_shift=shift
        )
    count = len(matrix) // _rows_per_palette(matrix, precision, grouped)
    palettes = np.zeros((count, 1 << PRECISIONS[precision].bits), np.float16)
    return Quantized(np.zeros(matrix.shape, np.uint8), palettes, shift)


def _rows_per_palette(matrix: Floats, precision: Precision, grouped: bool) -> int:
    can_group = grouped and precision in _GROUPED and len(matrix) % _GROUP_ROWS == 0
    return _GROUP_ROWS if can_group else len(matrix)


def _clip(values: Floats, limit: float) -> Floats:
    """On short arrays, `np.clip` takes longer than this."""
    return np.minimum(np.maximum(values, -limit), limit)


def _nearest_indices(levels: Floats, matrix: Floats) -> NDArray[np.uint8]:
    borders = (levels[1:] + levels[:-1]) / 2
    if matrix.size <= len(_EVERY_FP16):
        return np.searchsorted(borders, matrix).astype(np.uint8)
    # One search per fp16 value is far quicker than one per weight.
    return np.searchsorted(borders, _EVERY_FP16).astype(np.uint8).take(_fp16_bits(matrix))


def _fp16_bits(matrix: Floats) -> NDArray[np.uint16]:
    return matrix.astype(np.float16).view(np.uint16)


def _fit_palette(matrix: Floats, size: int, costs: Floats | None) -> NDArray[np.float64]:
    """One-dimensional k-means over a histogram, with no random start."""
    # Rescaling can leave weights so small that a fixed margin would take most of the bins.
    low, high = matrix.min(), matrix.max()
    margin = min(1e-3, float(max(high, -low, 1e-7)))
    span = (low - margin, high + margin)
    if costs is None:
        counts, edges = np.histogram(matrix, _HISTOGRAM_BINS, span)
        window = np.ones(33)
    else:
        bins = _BINS_PER_LEVEL * size
        counts, edges = np.histogram(matrix, bins, span, weights=costs.astype(np.float64))
        # Calibrated rounding moves the weights, so the fine detail of their density will not last.
        window = np.hanning(bins // 12 | 1)
    centres = (edges[1:] + edges[:-1]).astype(np.float64) / 2
    # Levels spaced by the cube root of the density are close to optimal already.
    reach = np.cumsum(np.cbrt(np.convolve(counts, window, "same")))
    levels = centres[np.searchsorted(reach, (np.arange(size) + 0.5) / size * reach[-1])]
    running = np.pad(np.cumsum([counts, counts * centres], axis=1), ((0, 0), (1, 0)))
    for _ in range(_LLOYD_ROUNDS):
        borders = np.searchsorted(centres, (levels[1:] + levels[:-1]) / 2, side="right")
        members, sums = np.diff(running[:, np.concatenate([[0], borders, [len(centres)]])])
        moved = np.sort(np.where(members > 0, sums / np.maximum(members, 1e-30), levels))
        if np.array_equal(moved, levels):
            break
        levels = moved
    return np.asarray(levels)
