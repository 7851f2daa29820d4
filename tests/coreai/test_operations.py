"""Apple's runtime computes each translated operation as PyTorch does."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from depthpack.coreai.operations import OPERATIONS
from depthpack.coreai.runner import CoreAIModel
from depthpack.coreai.writing import write_aimodel
from depthpack.graph.values import pack_bits
from depthpack.runners.kernels import ARITHMETIC, MOVES

from .programs import Computed, Narrow, Program

RANDOM = np.random.default_rng(0)


def normal(*shape):
    """Values that fp16 holds exactly, so that both precisions start from the same ones."""
    return RANDOM.normal(size=shape).astype(np.float16).astype(np.float32)


def tensor(array):
    return torch.from_numpy(np.asarray(array, np.float32))


X, ROW, GAMMA, BETA = normal(2, 4, 6, 10), normal(1, 4, 1, 10), normal(4), normal(4)
KERNEL, TURNED = normal(4, 4, 3, 3), normal(4, 4, 2, 2)
T, G, B = tensor(X), tensor(GAMMA), tensor(BETA)
LOUD = X * 4096
MANY = np.abs(normal(2, 2, 128, 128)) * 64
LEFT, RIGHT = normal(2, 5, 3, 7), normal(2, 7, 3, 4)
CODES = RANDOM.integers(-127, 128, (4, 4, 6, 10)).astype(np.int8)
STEPS = np.float32([0.5, 0.25, 2, 1])


def layer_norm(x):
    return functional.layer_norm(tensor(x).movedim(1, -1), [4], G, B, 2**-10).movedim(-1, 1)


def resize(height, width, corners, x=X):
    factors = {
        "scale_factor_height": np.float32((height + 0.001) / x.shape[2]),
        "scale_factor_width": np.float32((width + 0.001) / x.shape[3]),
    }
    expected = functional.interpolate(
        tensor(x), (height, width), mode="bilinear", align_corners=corners
    )
    return "upsample_bilinear", expected, {"x": x, "align_corners": corners, **factors}


def palette(bits, target="iOS18", shape=(3, 5, 7, 1), groups=(1, 1, 1, 1)):
    # An odd count leaves the last byte partly empty.
    codes = RANDOM.permutation(np.resize(np.arange(2**bits)[::-1], np.prod(shape)))
    codes, lut = codes.astype(np.uint8).reshape(shape), normal(*groups, 2**bits, 1)
    group = [i * n // size for i, n, size in zip(np.indices(shape), groups, shape, strict=True)]
    if target == "iOS17":
        parts = {"indices": pack_bits(codes, bits), "lut": lut.ravel(), "shape": np.uint32(shape)}
    else:
        # MIL has no type of 5 or 7 bits.
        parts = {"indices": codes if bits in (5, 7, 8) else Narrow(codes, bits), "lut": lut}
    return "constexpr_lut_to_dense", lut[*group, codes, 0], parts


def steps(shape, axis, target):
    codes = RANDOM.integers(-127, 128, shape).astype(np.int8)
    scale = STEPS.reshape([4 if each == axis else 1 for each in range(4)]) / 64
    if target == "iOS18":
        return "constexpr_blockwise_shift_scale", codes * scale, {"data": codes, "scale": scale}
    parts = {
        "quantized_data": codes,
        "scale": scale.ravel(),
        "zero_point": np.int8(0),
        "axis": axis,
    }
    return "constexpr_affine_dequantize", codes * scale, parts


def compressed_operands():
    """Compressed constants feed other operations than `conv` too."""
    for name, compress in {
        "int8 on iOS 17": lambda shape: steps(shape, 1, "iOS17"),
        "int8 on iOS 18": lambda shape: steps(shape, 1, "iOS18"),
        "pal3 on iOS 17": lambda shape: palette(3, "iOS17", shape),
        "pal4": lambda shape: palette(4, shape=shape),
        "grouped pal6": lambda shape: palette(6, shape=shape, groups=(1, 2, 1, 1)),
    }.items():
        kind, table, parts = compress(ROW.shape)
        y = Computed(kind, [ROW.shape], parts)
        yield f"add of {name}", ("add", X + table, {"x": X, "y": y})
        yield f"mul by {name}", ("mul", X * table, {"x": X, "y": y})
        kind, weight, parts = compress(TURNED.shape)
        arguments = {"x": X, "weight": Computed(kind, [TURNED.shape], parts), "strides": [2, 2]}
        expected = functional.conv_transpose2d(T, tensor(weight), None, 2)
        yield f"conv_transpose with {name}", ("conv_transpose", expected, arguments)


HEADS, TURNS = normal(3, 32, 1, 5), normal(1, 32, 2, 5)
# A code less such a zero point does not fit in int8.
ZEROS = np.int8([-127, -20, 0, 127]).reshape(4, 1, 1, 1)
NORM = {"gamma": GAMMA, "beta": BETA, "epsilon": 2**-10}
CASES = {
    **{
        f"const of rank {n}": ("const", c, {"val": c})
        for n in (1, 3, 5)
        for c in [normal(*[2] * n)]
    },
    "int8 on iOS 17": (
        "constexpr_affine_dequantize",
        (CODES - 1.0) * STEPS[:, None, None, None],
        {"quantized_data": CODES, "scale": STEPS, "zero_point": np.ones(4, np.int8), "axis": 0},
    ),
    "int8 on iOS 18": (
        "constexpr_blockwise_shift_scale",
        CODES * STEPS[:, None, None, None],
        {"data": CODES, "scale": STEPS.reshape(4, 1, 1, 1)},
    ),
    "int8 with zero points on iOS 17": (
        "constexpr_affine_dequantize",
        (CODES - np.float32(ZEROS)) * STEPS.reshape(4, 1, 1, 1),
        {"quantized_data": CODES, "scale": STEPS, "zero_point": ZEROS.ravel(), "axis": 0},
    ),
    "int8 with zero points on iOS 18": (
        "constexpr_blockwise_shift_scale",
        (CODES - np.float32(ZEROS)) * STEPS.reshape(4, 1, 1, 1),
        {"data": CODES, "scale": STEPS.reshape(4, 1, 1, 1), "offset": ZEROS},
    ),
    **{f"pal{n} on {os}": palette(n, os) for n in range(1, 9) for os in ("iOS17", "iOS18")},
    **{
        f"pal{n} in {groups} groups": palette(n, shape=(6, 4, 3, 3), groups=groups)
        for n in (1, 2, 3, 4, 6, 8)
        for groups in ((1, 1, 1, 1), (3, 1, 1, 1), (6, 1, 1, 1), (1, 2, 1, 1), (1, 1, 1, 3))
    },
    **dict(compressed_operands()),
    "split of the first axis": (
        "split",
        [HEADS[:1], HEADS[1:]],
        {"x": HEADS, "axis": 0, "split_sizes": [1, 2]},
    ),
    "split into equal parts": ("split", [X[:1], X[1:]], {"x": X, "axis": 0, "num_splits": 2}),
    "mul that widens both": ("mul", HEADS * TURNS, {"x": HEADS, "y": TURNS}),
    "mul of rank 5": (
        "mul",
        HEADS[:, None] * TURNS[..., None, :, :],
        {"x": HEADS[:, None], "y": TURNS[..., None, :, :]},
    ),
    "concat": ("concat", np.concatenate([X, -X], -1), {"values": (X, -X), "axis": -1}),
    "split": ("split", [X[:, :1], X[:, 1:]], {"x": X, "axis": 1, "split_sizes": [1, 3]}),
    "slice of every axis": (
        "slice_by_index",
        X[1:2, 1:, 2:-1, -7:9],
        {
            "x": X,
            "begin": [1, 1, 2, -7],
            "end": [2, 0, -1, 9],
            "end_mask": [False, True] + [False] * 2,
        },
    ),
    "slice with steps": (
        "slice_by_index",
        X[:, :3, ::2, 1::3],
        {
            "x": X,
            "begin": [1, 0, 0, 1],
            "end": [2, 3, 6, 99],
            "stride": [1, 1, 2, 3],
            "begin_mask": [True, False, False, False],
        },
    ),
    "reshape": ("reshape", X.reshape(8, 60), {"x": X, "shape": [8, -1]}),
    "transpose": ("transpose", X.transpose(1, 3, 0, 2), {"x": X, "perm": [1, -1, 0, 2]}),
    "tile": ("tile", np.tile(ROW, (3, 1, 2, 2)), {"x": ROW, "reps": [3, 1, 2, 2]}),
    "add": ("add", X + ROW, {"x": X, "y": ROW}),
    "sub": ("sub", ROW - X, {"x": ROW, "y": X}),
    "mul": ("mul", X * 0.75, {"x": X, "y": 0.75}),
    "real_div": ("real_div", X / GAMMA[:, None, None], {"x": X, "y": GAMMA[:, None, None]}),
    "maximum": ("maximum", np.maximum(X, ROW), {"x": X, "y": ROW}),
    "minimum": ("minimum", np.minimum(X, ROW), {"x": X, "y": ROW}),
    "clip": ("clip", X.clip(-0.5, 1), {"x": X, "alpha": -0.5, "beta": 1.0}),
    "relu": ("relu", T.relu(), {"x": X}),
    "exp": ("exp", T.exp(), {"x": X}),
    "sigmoid": ("sigmoid", (T * 16).sigmoid(), {"x": X * 16}),
    "sqrt": ("sqrt", T.abs().sqrt(), {"x": np.abs(X)}),
    "rsqrt": ("rsqrt", (T.abs() + 0.25).rsqrt(), {"x": np.abs(X), "epsilon": 0.25}),
    "gelu": ("gelu", functional.gelu(T), {"x": X, "mode": "EXACT"}),
    "loud gelu": ("gelu", functional.gelu(T * 4096), {"x": LOUD, "mode": "EXACT"}),
    "softmax": ("softmax", T.softmax(1), {"x": X, "axis": 1}),
    "loud softmax": ("softmax", (T * 4096).softmax(-1), {"x": LOUD, "axis": -1}),
    "long softmax": (
        "softmax",
        tensor(MANY / 256).flatten(2).softmax(2),
        {"x": MANY.reshape(2, 2, -1) / 256},
    ),
    "reduce_max": ("reduce_max", T.amax([2, 3], True), {"x": X, "axes": [2, 3], "keep_dims": True}),
    "reduce_min": ("reduce_min", T.amin(1), {"x": X, "axes": [1], "keep_dims": False}),
    "reduce_sum": ("reduce_sum", T.sum([0, 3]), {"x": X, "axes": [-1, 0]}),
    "long reduce_sum": ("reduce_sum", (MANY / 64).sum((2, 3)), {"x": MANY / 64, "axes": [2, 3]}),
    "mean whose sum passes fp16": (
        "reduce_mean",
        MANY.mean((2, 3), keepdims=True),
        {"x": MANY, "axes": [2, 3], "keep_dims": True},
    ),
    "layer_norm": ("layer_norm", layer_norm(X), {"x": X, "axes": [1], **NORM}),
    "loud layer_norm": ("layer_norm", layer_norm(LOUD), {"x": LOUD, "axes": [1], **NORM}),
    "quiet layer_norm": ("layer_norm", layer_norm(X / 32), {"x": X / 32, "axes": [1], **NORM}),
    "plain layer_norm": ("layer_norm", functional.layer_norm(T, [10]), {"x": X, "axes": [-1]}),
    "loud instance_norm": (
        "instance_norm",
        functional.instance_norm(T * 4096, weight=G, bias=B),
        {"x": LOUD, **NORM},
    ),
    "plain instance_norm": ("instance_norm", functional.instance_norm(T), {"x": X}),
    "conv": (
        "conv",
        functional.conv2d(functional.pad(T, (2, 0, 1, 1)), tensor(KERNEL), B, (2, 1)),
        {
            "x": X,
            "weight": KERNEL,
            "bias": BETA,
            "strides": [2, 1],
            "pad_type": "custom",
            "pad": [1, 1, 2, 0],
        },
    ),
    "conv without bias": (
        "conv",
        functional.conv2d(T, tensor(KERNEL[:, :2]), dilation=(1, 2), groups=2),
        {"x": X, "weight": KERNEL[:, :2], "dilations": [1, 2], "groups": 2},
    ),
    "conv_transpose": (
        "conv_transpose",
        functional.conv_transpose2d(T, tensor(TURNED), B, 2),
        {"x": X, "weight": TURNED, "bias": BETA, "strides": [2, 2], "output_shape": [2, 4, 12, 20]},
    ),
    "conv_transpose without bias": (
        "conv_transpose",
        functional.conv_transpose2d(T, tensor(KERNEL), None, 2, (1, 0)),
        {"x": X, "weight": KERNEL, "strides": [2, 2], "pad_type": "custom", "pad": [1, 1, 0, 0]},
    ),
    "einsum": (
        "einsum",
        np.einsum("nchw,nwhu->nchu", LEFT, RIGHT),
        {"values": (LEFT, RIGHT), "equation": "bkhc,bchq->bkhq"},
    ),
    "matmul": ("matmul", T @ tensor(ROW).mT, {"x": X, "y": ROW, "transpose_y": True}),
    "matmul of a transpose": ("matmul", T.mT @ T, {"x": X, "y": X, "transpose_x": True}),
    **{
        f"resize to {width}x{height}, corners {corners}": resize(height, width, corners)
        for height, width in ((12, 20), (11, 17), (4, 3), (1, 23))
        for corners in (True, False)
    },
    "resize of one row": resize(3, 14, True, ROW),
    "nearest resize": (
        "upsample_nearest_neighbor",
        X.repeat(2, 2).repeat(3, 3),
        {"x": X, "scale_factor_height": 2, "scale_factor_width": 3},
    ),
    "max_pool of negative values": (
        "max_pool",
        functional.max_pool2d(T - 8, (5, 3), (1, 2), (2, 1)),
        {
            "x": X - 8,
            "kernel_sizes": [5, 3],
            "strides": [1, 2],
            "pad_type": "custom",
            "pad": [2, 2, 1, 1],
        },
    ),
    "avg_pool whose sum passes fp16": (
        "avg_pool",
        functional.avg_pool2d(T.abs() * 2**14, 2),
        {"x": np.abs(X) * 2**14, "kernel_sizes": [2, 2], "strides": [2, 2], "pad_type": "valid"},
    ),
}


@pytest.fixture(scope="module", params=["fp16", "fp32"])
def results(request, tmp_path_factory):
    """Every case is part of one program, since each costs two processes."""
    program, names = Program(request.param), {}
    for case, (kind, expected, arguments) in CASES.items():
        shapes = [part.shape for part in (expected if kind == "split" else [expected])]
        names[case] = program.add(kind, shapes, arguments)
    folder = tmp_path_factory.mktemp("operations")
    write_aimodel(program.save(folder), folder / "model.aimodel")
    with CoreAIModel(folder / "model.aimodel") as model:
        outputs = model.predict(program.inputs)
    return request.param, {case: [outputs[name] for name in each] for case, each in names.items()}


@pytest.mark.parametrize("case", CASES)
def test_operation(case, results):
    precision, outputs = results
    kind, expected, _ = CASES[case]
    for built, part in zip(outputs[case], expected if kind == "split" else [expected], strict=True):
        assert built.shape == part.shape and built.dtype == np.float32
        limit = np.abs(np.asarray(part)).max() * (2e-3 if precision == "fp16" else 1e-5)
        np.testing.assert_allclose(built, np.asarray(part), rtol=0, atol=limit)


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("pal")])
def test_a_palette_gives_its_levels_exactly(case, results):
    np.testing.assert_array_equal(results[1][case][0], CASES[case][1])


def test_every_translation_has_a_case():
    # Each whole model's input or output goes through a cast.
    assert {kind for kind, _, _ in CASES.values()} | {"cast"} == OPERATIONS.keys()


def test_every_operation_of_the_evaluator_has_a_translation():
    assert (ARITHMETIC.keys() | MOVES.keys()) - OPERATIONS.keys() == set()
