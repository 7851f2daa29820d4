"""MIL operations in PyTorch, written from their definitions in coremltools.

Arguments have MIL's names. Tensors have MIL's shapes, but a channels-last memory layout,
which PyTorch's fast kernels need.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthpack.graph.values import UnsupportedError, unpack_bits
from depthpack.util.linear import linear

_CACHED_SCORES = 170_000


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise UnsupportedError(what)


def memory_order(x: Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    strides = x.stride()
    return sorted(range(x.ndim), key=lambda axis: -strides[axis])


def _padding(pad_type: str, pad: Sequence[int]) -> tuple[int, int]:
    if pad_type == "valid":
        return 0, 0
    _require(pad_type == "custom" and pad[0] == pad[1] and pad[2] == pad[3], "uneven padding")
    return pad[0], pad[2]


def conv(
    x: Tensor,
    weight: Tensor,
    strides: list[int],
    pad_type: str,
    pad: list[int],
    dilations: list[int],
    groups: int,
    bias: Tensor | None = None,
) -> Tensor:
    padding = _padding(pad_type, pad)
    if weight.shape[2:] == (1, 1) and (strides, padding, groups) == ([1, 1], (0, 0), 1):
        return linear(x.movedim(1, -1), weight[:, :, 0, 0], bias).movedim(-1, 1)
    return functional.conv2d(x, weight, bias, strides, padding, dilations, groups)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    strides: list[int],
    pad_type: str,
    pad: list[int],
    dilations: list[int],
    groups: int,
    bias: Tensor | None = None,
    output_shape: list[int] | None = None,
) -> Tensor:
    padding = _padding(pad_type, pad)
    return functional.conv_transpose2d(x, weight, bias, strides, padding, 0, groups, dilations)


def layer_norm(x: Tensor, axes: list[int], gamma: Tensor, beta: Tensor, epsilon: Tensor) -> Tensor:
    _require(len(axes) == 1, "layer_norm over several axes")
    normed = functional.layer_norm(x.movedim(axes[0], -1), gamma.shape, gamma, beta, float(epsilon))
    return normed.movedim(-1, axes[0])


def _check_equation(equation: str) -> None:
    """MIL's only rank-4 form is `nchw,nwhu->nchu`, though the letters may differ."""
    a, b, result = equation.replace("->", ",").split(",")
    _require(
        len(a) == 4 and b == a[0] + a[3] + a[2] + b[3] and result == a[:3] + b[3],
        f"the einsum {equation}",
    )


def einsum(values: Sequence[Tensor], equation: str) -> Tensor:
    _check_equation(equation)
    left, right = values
    return (right.permute(0, 2, 3, 1) @ left.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def attend(
    first_values: Sequence[Tensor],
    first_equation: str,
    axis: int,
    values: Sequence[Tensor],
    equation: str,
    see: Callable[[Tensor], None] | None,
) -> Tensor:
    """An einsum, a softmax and an einsum, with the first two results rounded to fp16.

    It takes a few queries at a time, whose scores then stay in the processor's cache.
    """
    _check_equation(first_equation)
    _check_equation(equation)
    _require(axis in (1, -3), "attention with a softmax over its queries")
    keys, queries, mixed = (x.permute(0, 2, 3, 1) for x in (*first_values, *values))
    keys, mixed = keys.contiguous(), mixed.contiguous()
    rows = _CACHED_SCORES * torch.get_num_threads() // keys[..., 0, :].numel()
    parts = []
    for part in queries.split(max(rows, 64), dim=2):
        scores = part @ keys
        if see:
            see(scores)
        parts.append(scores.copy_(scores.half().softmax(-1)) @ mixed)
    return torch.cat(parts, dim=2).permute(0, 3, 1, 2)


def matmul(x: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool) -> Tensor:
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def upsample_bilinear(
    x: Tensor, scale_factor_height: Tensor, scale_factor_width: Tensor, align_corners: bool
) -> Tensor:
    size = (
        math.floor(x.shape[2] * float(scale_factor_height)),
        math.floor(x.shape[3] * float(scale_factor_width)),
    )
    return functional.interpolate(x, size, mode="bilinear", align_corners=align_corners)


def upsample_nearest_neighbor(
    x: Tensor, scale_factor_height: int, scale_factor_width: int
) -> Tensor:
    factors = (scale_factor_height, scale_factor_width)
    _require(all(isinstance(factor, int) for factor in factors), "a fractional nearest resize")
    return functional.interpolate(x, scale_factor=factors, mode="nearest")


def max_pool(
    x: Tensor,
    kernel_sizes: list[int],
    strides: list[int],
    pad_type: str,
    pad: list[int],
    ceil_mode: bool,
) -> Tensor:
    padding = _padding(pad_type, pad)
    return functional.max_pool2d(x, kernel_sizes, strides, padding, ceil_mode=ceil_mode)


def avg_pool(
    x: Tensor,
    kernel_sizes: list[int],
    strides: list[int],
    pad_type: str,
    pad: list[int],
    ceil_mode: bool,
    exclude_padding_from_average: bool,
) -> Tensor:
    padding, counts_padding = _padding(pad_type, pad), not exclude_padding_from_average
    return functional.avg_pool2d(x, kernel_sizes, strides, padding, ceil_mode, counts_padding)


def gelu(x: Tensor, mode: str) -> Tensor:
    _require(mode == "EXACT", f"gelu in mode {mode}")
    return functional.gelu(x)


def concat(values: Sequence[Tensor], axis: int, interleave: bool) -> Tensor:
    _require(not interleave, "an interleaved concat")
    # Keep the first part's order in memory.
    order = memory_order(values[0])
    joined = torch.cat([value.permute(order) for value in values], order.index(axis % len(order)))
    return joined.permute(np.argsort(order).tolist())


def slice_by_index(x: Tensor, begin: list[int], end: list[int], end_mask: list[bool]) -> Tensor:
    ranges = zip(begin, end, end_mask, strict=True)
    return x[tuple(slice(start, None if to_end else stop) for start, stop, to_end in ranges)]


def affine_dequantize(
    quantized_data: Tensor, scale: Tensor, zero_point: Tensor, axis: int
) -> Tensor:
    shape = [-1 if dim == axis else 1 for dim in range(quantized_data.ndim)]
    return quantized_data.float().sub_(zero_point.view(shape)).mul_(scale.view(shape))


def blockwise_shift_scale(data: Tensor, scale: Tensor, offset: Tensor | int = 0) -> Tensor:
    return data.float().sub_(offset).mul_(scale)


def lut_to_dense(indices: Tensor, lut: Tensor, shape: list[int] | None = None) -> Tensor:
    if shape is None:
        _require(lut.numel() == len(lut) * lut.shape[-2], "a vector palette, or one for columns")
        codes = indices.numpy()
    else:
        bits = lut.numel().bit_length() - 1
        codes = unpack_bits(indices.numpy(), bits, math.prod(shape)).reshape(shape)
    palettes = lut.numpy().reshape(len(lut) if shape is None else 1, -1)
    groups = map(np.take, palettes, np.split(codes, len(palettes)))
    return torch.from_numpy(np.concatenate(list(groups)))


MOVES: dict[str, Callable[..., Any]] = {
    "const": lambda val: val,
    "constexpr_lut_to_dense": lut_to_dense,
    "concat": concat,
    "split": lambda x, axis, split_sizes: x.split(split_sizes, axis),
    "slice_by_index": slice_by_index,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.permute(perm),
    "relu": lambda x: x.relu(),
    "maximum": lambda x, y: torch.maximum(x, y),
    "reduce_max": lambda x, axes, keep_dims: x.amax(axes, keep_dims),
    "reduce_min": lambda x, axes, keep_dims: x.amin(axes, keep_dims),
    "max_pool": max_pool,
    "upsample_nearest_neighbor": upsample_nearest_neighbor,
}
"""Operations that only move or pick values, and so need no rounding."""

ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "constexpr_affine_dequantize": affine_dequantize,
    "constexpr_blockwise_shift_scale": blockwise_shift_scale,
    "cast": lambda x, dtype: x.clone(),
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "real_div": lambda x, y: x / y,
    "exp": lambda x: x.exp(),
    "sigmoid": lambda x: x.sigmoid(),
    "gelu": gelu,
    "reduce_sum": lambda x, axes, keep_dims: x.sum(axes, keep_dims),
    "reduce_mean": lambda x, axes, keep_dims: x.mean(axes, keep_dims),
    "avg_pool": avg_pool,
    "instance_norm": lambda x, epsilon: functional.layer_norm(x, x.shape[2:], eps=float(epsilon)),
    "softmax": lambda x, axis: x.movedim(axis, -1).softmax(-1).movedim(-1, axis),
    "layer_norm": layer_norm,
    "conv": conv,
    "conv_transpose": conv_transpose,
    "einsum": einsum,
    "matmul": matmul,
    "upsample_bilinear": upsample_bilinear,
}
"""Operations that return a new tensor, which the evaluator may round in place."""
