"""Rounds weights so that the model's outputs, not the weights, change least.

Weights are rounded in turn, and those still to come take up the error: along a row as in GPTQ
(Frantar et al., 2022), and down a column too (Tseng et al., "Model-Preserving Adaptive Rounding",
2025). Each turn rounds a tile, which is a band of rows in a band of columns.
"""

from dataclasses import replace

import numpy as np

from depthpack.compression.quantization import Quantized, Snap, centre_steps, choose_levels
from depthpack.compression.statistics import Feedback, Statistics
from depthpack.graph.layers import Layer
from depthpack.schema.arrays import Floats
from depthpack.schema.precisions import PRECISIONS
from depthpack.schema.records import Precision

_DEAD_ROW = 1e-20
"""A row that is scaled by less passes on no error. Dividing by its scale could overflow."""


def quantize_calibrated(
    layer: Layer, precision: Precision, statistics: Statistics, *, grouped: bool = False
) -> Quantized:
    mean, columns, rows = statistics
    if PRECISIONS[precision].scheme == "palette":
        levels = choose_levels(layer.matrix, precision, statistics.costs(), grouped=grouped)
    else:
        levels = centre_steps(layer.matrix)
    units = levels.units(len(layer.matrix))
    # The statistics are of the checkpoint's rows, which have been scaled since.
    scales = np.divide(1 if layer.gains is None else layer.gains, units, dtype=np.float32)
    rows = _scale_shares(rows, scales) if rows else Feedback.none(len(units))
    ordered = levels.in_units(layer.matrix).take(rows.order, 0).T[columns.order]
    errors = _round_by_tiles(ordered, levels.snapper(rows.order), columns, rows)
    errors = errors.take(columns.order.argsort(), 0).T[rows.order.argsort()] * units[:, None]
    shift = errors @ mean * layer.input_factor
    return replace(levels.with_nearest(layer.matrix - errors), bias_shift=shift)


def _scale_shares(rows: Feedback, scales: Floats) -> Feedback:
    scales = scales[rows.order]
    inverse = np.divide(1, scales, np.zeros_like(scales), where=np.abs(scales) > _DEAD_ROW)
    bands = rows.bands()
    return rows._replace(shares=[x * np.outer(inverse[a], scales[b]) for a, b, x in bands])


def _round_by_tiles(transposed: Floats, snap: Snap, columns: Feedback, rows: Feedback) -> Floats:
    """The error of each weight. The first axis is the columns, and both are in rounding order."""
    errors, row_bands = np.empty(transposed.shape, np.float32), list(rows.bands())
    for left, band, along in columns.bands():
        wanted = transposed[band] + along.T @ errors[left]
        rounded, row_errors = np.empty_like(wanted), np.empty_like(wanted)
        for above, tile, down in row_bands:
            rounded[:, tile] = nearest = snap(wanted[:, tile] + row_errors[:, above] @ down, tile)
            row_errors[:, tile] = wanted[:, tile] - nearest
        errors[band] = transposed[band] - rounded
    return errors
