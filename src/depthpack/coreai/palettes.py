"""Palettes whose indices have 1 to 8 bits, at that size in the file.

The public API saves nothing narrower than a byte. So several indices share a byte, and the graph
takes them apart with `lut_to_dense`, which the optimiser never folds into a larger constant.
"""

import functools

import numpy as np
from coreai import authoring as ai

from depthpack.graph.values import Array, UnsupportedError

_BYTES = np.arange(256, dtype=np.uint8)


def look_up(indices: Array, lut: Array) -> ai.Value:
    """`lut` has MIL's shape: the number of palettes along each axis, the levels, then 1."""
    *groups, count, vector_size = lut.shape
    bits = count.bit_length() - 1
    if vector_size != 1:
        raise UnsupportedError("a vector palette")
    if count != 2**bits or not 1 <= bits <= 8 or indices.max() >= count:
        raise UnsupportedError(f"a palette of {count} levels, with indices up to {indices.max()}")
    if any(size % parts for size, parts in zip(indices.shape, groups, strict=True)):
        raise UnsupportedError(f"{tuple(groups)} palettes for the shape {indices.shape}")
    if bits == 8:
        return ai.lut_to_dense(indices, lut, np.array(0, np.int16))
    if bits == 4 and lut.size == count and len(indices) % 2 == 0:
        return _look_up_pairs(indices, lut.ravel())
    return _unpack_and_gather(indices, lut, bits)


def _look_up_pairs(indices: Array, levels: Array) -> ai.Value:
    """One operation on constants, as for 8 bits: a byte picks the values of two output channels.

    Its table is 32 times the palette, which is too much to have for each group of channels.
    """
    pairs = levels[_fields(4)].reshape(*[1] * indices.ndim, 256, 2)
    return ai.lut_to_dense(indices[0::2] | indices[1::2] << 4, pairs, np.array(0, np.int16))


def _unpack_and_gather(indices: Array, lut: Array, bits: int) -> ai.Value:
    grouped = [axis for axis, parts in enumerate(lut.shape[:-2]) if parts > 1]
    if len(grouped) > 1:
        raise UnsupportedError("palettes that are grouped along several axes")
    axis = grouped[0] if grouped else 0
    palettes, moved = lut.reshape(-1, 2**bits), np.moveaxis(indices, axis, 0)
    rows = ai.cast(_unpack(moved.reshape(len(palettes), -1), bits), np.int32)
    values = ai.gather_along_axis(palettes, rows, np.array(1, np.int32))
    values = ai.reshape(values, np.array(moved.shape, np.uint32))
    order = [*range(1, axis + 1), 0, *range(axis + 1, indices.ndim)]
    return ai.transpose(values, np.array(order, np.uint32)) if axis else values


def _unpack(rows: Array, bits: int) -> ai.Value:
    """`rows`, from planes of 4, 2 and 1 bits, which fill whole bytes. 6 bits are 4 and 2."""
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 8)))
    planes, shift = [], 0
    for width in (width for width in (4, 2, 1) if bits & width):
        plane, per_byte = padded >> shift & (1 << width) - 1, 8 // width
        packed = np.bitwise_or.reduce([plane[:, i::per_byte] << i * width for i in range(per_byte)])
        table = (_fields(width) << shift).reshape(1, 1, 256, per_byte)
        planes.append(ai.lut_to_dense(packed, table, np.array(1, np.int16)))
        shift += width
    whole: ai.Value = functools.reduce(ai.add, planes)
    if padded.shape == rows.shape:
        return whole
    return ai.slice_(whole, *np.array([(0, 0), rows.shape, (1, 1)], np.int32))


def _fields(width: int) -> Array:
    """For each byte, the numbers of `width` bits in it, lowest first."""
    return _BYTES[:, None] >> np.arange(0, 8, width, dtype=np.uint8) & (1 << width) - 1
