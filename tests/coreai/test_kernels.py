"""Each kernel of the evaluator gives what coremltools' own value inference does."""

import numpy as np
import pytest
import torch
from coremltools import target
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, Operation, types
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

from depthpack.graph.values import pack_bits
from depthpack.runners.kernels import ARITHMETIC, MOVES

KERNELS = ARITHMETIC | MOVES
WITHOUT_VALUE_INFERENCE = {
    *("conv", "conv_transpose", "max_pool", "avg_pool", "instance_norm"),
    *("upsample_bilinear", "upsample_nearest_neighbor"),
}
"""Apple's runtime alone judges these."""

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


X, ROW = normal(2, 4, 3, 5), normal(1, 4, 1, 5)
CODES = RANDOM.integers(-127, 128, X.shape).astype(np.int8)


def palette(bits, opset):
    codes, levels = RANDOM.integers(0, 2**bits, (3, 5, 7, 1)).astype(np.uint8), normal(2**bits)
    if opset == target.iOS17:
        parts = {"indices": pack_bits(codes, bits), "lut": levels, "shape": np.uint32(codes.shape)}
    else:
        dtype = types.nptype_from_builtin(types.string_to_builtin(f"uint{bits}"))
        parts = {"indices": codes.astype(dtype), "lut": levels.reshape(1, 1, 1, 1, -1, 1)}
    return "constexpr_lut_to_dense", parts, opset


FOR_IOS_17 = [
    ("const", {"val": X}),
    ("cast", {"x": X, "dtype": "fp32"}),
    ("concat", {"values": (X, X[:, :2]), "axis": 1, "interleave": False}),
    ("concat", {"values": (X.swapaxes(1, 3), -X.swapaxes(1, 3)), "axis": -1, "interleave": False}),
    ("split", {"x": X, "axis": 1, "split_sizes": [1, 3]}),
    (
        "slice_by_index",
        {"x": X, "begin": [1, 1, 0, 2], "end": [2, 0, -1, 4], "end_mask": [False, True] * 2},
    ),
    ("reshape", {"x": X.swapaxes(1, 3), "shape": [6, 20]}),
    ("transpose", {"x": X, "perm": [1, 3, 0, 2]}),
    *((kind, {"x": X}) for kind in ("relu", "exp", "sigmoid")),
    *((kind, {"x": X, "y": ROW}) for kind in ("add", "sub", "mul", "real_div", "maximum")),
    *(
        (kind, {"x": X, "axes": axes, "keep_dims": keep})
        for kind in ("reduce_max", "reduce_min", "reduce_sum", "reduce_mean")
        for axes, keep in (([2, 3], True), ([1], False))
    ),
    ("gelu", {"x": X * 3, "mode": "EXACT"}),
    *(("softmax", {"x": X * 3, "axis": axis}) for axis in (1, 3)),
    (
        "layer_norm",
        {"x": X, "axes": [1], "gamma": normal(4), "beta": normal(4), "epsilon": np.float32(0.1)},
    ),
    ("einsum", {"values": (X, normal(2, 5, 3, 7)), "equation": "bkhc,bchq->bkhq"}),
    ("einsum", {"values": (X, normal(2, 5, 3, 7)), "equation": "bchk,bkhq->bchq"}),
    ("matmul", {"x": X, "y": ROW, "transpose_x": False, "transpose_y": True}),
    ("matmul", {"x": X, "y": normal(2, 4, 3, 2), "transpose_x": True, "transpose_y": False}),
    (
        "constexpr_affine_dequantize",
        {"quantized_data": CODES, "scale": normal(2), "zero_point": np.int8([0, 3]), "axis": 0},
    ),
]
CASES = [
    *((kind, arguments, target.iOS17) for kind, arguments in FOR_IOS_17),
    *(palette(bits, opset) for bits in (8, 6, 4) for opset in (target.iOS17, target.iOS18)),
    ("constexpr_blockwise_shift_scale", {"data": CODES, "scale": normal(2, 1, 1, 1)}, target.iOS18),
    (
        "constexpr_blockwise_shift_scale",
        {"data": CODES, "scale": normal(2, 1, 1, 1), "offset": np.int8([[[[-127]]], [[[90]]]])},
        target.iOS18,
    ),
]


def infer(kind, arguments, opset):
    with Function({}, opset):
        result = getattr(mb, kind)(**arguments)
    if kind.startswith("constexpr"):
        return [result.op.materialized_val_inference()]
    return [variable.val for variable in (result if kind == "split" else [result])]


def as_evaluator_passes(argument):
    if isinstance(argument, tuple):
        return [as_evaluator_passes(part) for part in argument]
    if not isinstance(argument, np.ndarray | np.generic):
        return argument
    if argument.dtype == np.uint32:
        return argument.tolist()
    return torch.from_numpy(np.array(argument, argument.dtype.name))


@pytest.mark.parametrize(("kind", "arguments", "opset"), CASES, ids=[case[0] for case in CASES])
def test_kernel(kind, arguments, opset):
    result = KERNELS[kind](**{key: as_evaluator_passes(each) for key, each in arguments.items()})
    results = result if kind == "split" else [result]
    for ours, theirs in zip(results, infer(kind, arguments, opset), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-5, atol=1e-6)


def test_every_kernel_has_a_case_or_is_listed_as_having_no_value_inference():
    assert {case[0] for case in CASES} == KERNELS.keys() - WITHOUT_VALUE_INFERENCE


@pytest.mark.parametrize("kind", sorted(WITHOUT_VALUE_INFERENCE))
def test_those_listed_have_none(kind):
    for definition in SSAOpRegistry.core_ops[kind].values():
        assert definition.value_inference is Operation.value_inference
