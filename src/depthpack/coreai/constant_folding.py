"""Stops Core AI's optimiser from saving a large table in place of the small ones that make it."""

from collections.abc import Mapping

import numpy as np
from coreai import authoring as ai

from depthpack.coreai.operations import Tensor, dtype_of
from depthpack.graph.protobuf import Function, operations
from depthpack.graph.values import TensorType

_HARMLESS_GROWTH = 1024
"""In elements."""


def find_growing(function: Function, declared: Mapping[str, TensorType]) -> dict[str, str]:
    """The results of constants alone that are larger than those, each with its largest operand."""
    foldable: set[str] = set()
    growing = {}
    for operation in operations(function):
        results = [result.name for result in operation.outputs]
        bindings = (each for argument in operation.inputs.values() for each in argument.arguments)
        operands = {each.name for each in bindings if each.name}
        if operation.type == "const":
            foldable.update(results)
        elif operands and operands <= foldable and not operation.type.startswith("constexpr"):
            before, after = (sum(declared[n].size for n in names) for names in (operands, results))
            floats = sorted(name for name in operands if declared[name].element.startswith("fp"))
            if floats and after > before + _HARMLESS_GROWTH:
                growing[results[0]] = max(floats, key=lambda name: declared[name].size)
            else:
                foldable.update(results)
    return growing


def hide_constant(x: Tensor) -> Tensor:
    """The same values, by way of a quantized 1, which the optimiser never expands.

    Without the maximum, it would move that factor behind a following multiplication.
    """
    code, scale = np.ones(1, np.int8), np.ones(1, dtype_of(x))
    one = ai.blockwise_shift_scale(code, scale, code * 0, scale * 0)
    return ai.maximum(ai.broadcasting_mul(x, one), x)
