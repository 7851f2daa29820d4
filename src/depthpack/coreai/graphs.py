"""Defines Core AI graphs whose inputs and outputs are known only at run time, and constants."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from coreai import authoring as ai

from depthpack.graph.values import Array, Shape

SOURCE_NAME = "depthpack"
"""Stands where the library would record the calling Python file."""

_SMALL_BYTES = 64
_small_constants: dict[tuple[str, Shape, bytes], ai.Value] = {}
"""Those of the graph being defined. It names the same few axes and strides thousands of times."""


def constant(array: Array) -> ai.Value:
    if array.nbytes > _SMALL_BYTES:
        return _make_constant(array)
    key = (array.dtype.char, array.shape, array.tobytes())
    if key not in _small_constants:
        _small_constants[key] = _make_constant(array)
    return _small_constants[key]


def _make_constant(array: Array) -> ai.Value:
    """The public API makes a constant only as an operand. The optimiser drops the unused cast."""
    unused: Any = ai.cast(array, np.float32).defining_op
    operand: ai.Value = unused.operands[0]
    return operand


def define_graph(
    name: str,
    body: Callable[..., Any],
    inputs: Mapping[str, ai.TensorType],
    outputs: Mapping[str, ai.TensorType],
) -> None:
    """`body` takes the inputs in their order, and gives the outputs in theirs."""

    def function(*arguments: ai.Value) -> Any:
        _small_constants.clear()
        return body(*arguments)

    def annotate(key: str, tensor: ai.TensorType) -> Any:
        return Annotated[ai.Value, tensor.with_name(key)]

    # The library reads a graph's inputs and outputs from the function's annotations.
    parameters = [inspect.Parameter(key, inspect.Parameter.POSITIONAL_ONLY) for key in inputs]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {key: annotate(key, tensor) for key, tensor in inputs.items()}
    results = tuple(annotate(key, tensor) for key, tensor in outputs.items())
    function.__annotations__["return"] = tuple.__class_getitem__(results)
    function.__code__ = function.__code__.replace(co_filename=SOURCE_NAME, co_firstlineno=1)
    ai.graph(function, provided_name=name)
