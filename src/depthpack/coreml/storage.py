"""Streams a model's size-independent constants into a weight file, which all its sizes share."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from depthpack.compression.quantization import Quantized, quantize
from depthpack.families.architecture import POSITIONS, Weights
from depthpack.families.common.folding import Folding
from depthpack.graph.blobs import Blob, BlobWriter, append_blobs
from depthpack.graph.builder import Compressed, StoredWeights
from depthpack.graph.layers import Factors, Layer, check_range
from depthpack.graph.values import Array, Shape, pack_bits
from depthpack.schema.arrays import Floats
from depthpack.schema.precisions import PRECISIONS
from depthpack.schema.records import DeploymentTarget, OutputStyle, Precision
from depthpack.schema.targets import TARGETS

Rounder = Callable[[str, Layer, Precision], Quantized]
"""Takes a module of the checkpoint, and one of the graph's layers for it."""


def round_to_nearest(module: str, layer: Layer, precision: Precision) -> Quantized:
    return quantize(layer.matrix, precision)


def store_weights(
    weights: Weights,
    path: Path,
    precision: Precision,
    target: DeploymentTarget,
    output: OutputStyle = "arrays",
    rounder: Rounder = round_to_nearest,
    layers: Mapping[str, Precision] | None = None,
    factors: Factors | None = None,
    *,
    force_fp32: bool = False,
) -> StoredWeights:
    """`layers` names those that have another precision.

    `force_fp32` keeps the precision's graph, but stores and computes it in fp32.
    """
    architecture = weights.architecture
    element = "fp32" if PRECISIONS[precision].bits == 32 or force_fp32 else "fp16"
    folding = architecture.folding(weights, precision, factors)
    constants: dict[str, Blob | Compressed] = {}
    with append_blobs(path) as blobs:

        def store(name: str, values: Floats) -> None:
            if element == "fp16":
                check_range(name, values)
            constants[name] = blobs.add(element, values)

        for module in folding.modules():
            if output == "image" and not folding.feeds_depth(module):
                continue
            for layer, own in _fold_layers(folding, module, layers or {}):
                compress = architecture.is_compressible(module) and PRECISIONS[own].is_compressed
                bias = layer.bias
                if compress and not force_fp32:
                    check_range(f"{layer.name}.weight", layer.weight)
                    quantized = rounder(module, layer, own)
                    constants[f"{layer.name}.weight"] = _store_quantized(
                        blobs, quantized, layer.weight.shape, own, target
                    )
                    if (shift := quantized.bias_shift) is not None:
                        bias = shift if bias is None else bias + shift
                else:
                    store(f"{layer.name}.weight", layer.weight)
                if bias is not None:
                    store(f"{layer.name}.bias", bias)
                if layer.scale is not None:
                    store(f"{layer.name}.scale", layer.scale.reshape(1, -1, 1, 1))
        for name, values in folding.constants():
            store(name, values)
    table = "fp32" if element == "fp32" else (layers or {}).get(POSITIONS, "fp16")
    return StoredWeights(
        element, target, weights.registers, constants, dict(folding.factors), table, precision
    )


def _fold_layers(
    folding: Folding, module: str, others: Mapping[str, Precision]
) -> Iterator[tuple[Layer, Precision]]:
    """What can be folded into a layer depends on its own precision."""
    for index, layer in enumerate(folding.layers(module)):
        own = others.get(layer.name, folding.precision)
        yield layer if own == folding.precision else folding.at(own).layers(module)[index], own


def store_table(
    blobs: BlobWriter, weights: StoredWeights, values: Array, precision: Precision | None
) -> Blob | Compressed:
    """A constant that depends on the size."""
    if precision is None or not PRECISIONS[precision].is_compressed:
        return blobs.add(weights.element, values)
    quantized = quantize(values.reshape(1, -1).astype(np.float32), precision)
    return _store_quantized(blobs, quantized, values.shape, precision, weights.target)


def _store_quantized(
    blobs: BlobWriter,
    quantized: Quantized,
    shape: Shape,
    precision: Precision,
    target: DeploymentTarget,
) -> Compressed:
    """iOS 18 has its own form of both operations."""
    before_ios18 = TARGETS[target].ios < 18
    codes, levels, zeros = quantized.codes.reshape(shape), quantized.levels, quantized.zero_points
    if not quantized.is_palette and before_ios18:
        operation = "constexpr_affine_dequantize"
        parts = {
            "quantized_data": ("int8", codes),
            "scale": ("fp16", levels),
            "zero_point": ("int8", np.zeros(len(levels), np.int8) if zeros is None else zeros),
        }
    elif not quantized.is_palette:
        operation = "constexpr_blockwise_shift_scale"
        parts = {"data": ("int8", codes), "scale": ("fp16", levels.reshape(-1, 1, 1, 1))}
        if zeros is not None:
            parts["offset"] = ("int8", zeros.reshape(-1, 1, 1, 1))
    elif before_ios18:
        operation = "constexpr_lut_to_dense"
        packed = pack_bits(codes, PRECISIONS[precision].bits)
        parts = {"indices": ("uint8", packed), "lut": ("fp16", levels[0])}
    else:
        operation = "constexpr_lut_to_dense"
        parts = {
            "indices": (f"uint{PRECISIONS[precision].bits}", codes),
            "lut": ("fp16", levels.reshape(len(levels), 1, 1, 1, -1, 1)),
        }
    return Compressed(operation, shape, {name: blobs.add(*part) for name, part in parts.items()})
