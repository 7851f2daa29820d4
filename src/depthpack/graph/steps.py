"""A MIL function as plain steps, for questions about its shapes and forms.

Unlike `values`, this takes any program: flexible shapes, inner blocks and types of later systems.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from depthpack.graph.protobuf import Block, DataType, Function, MilValue, ValueType
from depthpack.graph.values import read_immediate

LONGEST_SETTING = 8
"""Axes, offsets and masks are short. Longer constants are data, and are not read."""

_ELEMENTS = {
    code: DataType.Name(code).lower().replace("bfloat", "bf").replace("float", "fp")
    for code in DataType.values()
}


@dataclass(frozen=True)
class Tensor:
    name: str
    element: str
    """Empty for what is no tensor, such as a list or a state."""
    shape: tuple[int | None, ...]
    """None stands for a flexible side, and (None,) also for an unknown rank."""
    values: tuple[int, ...] | None = None
    """Those of a short constant of integers or booleans."""
    blob: tuple[str, int] | None = None
    """The weight file and offset of a constant that lies in one."""
    source: "Step | None" = field(default=None, repr=False, compare=False)

    @property
    def size(self) -> int:
        """0 if the shape is flexible."""
        return math.prod(side or 0 for side in self.shape)

    @property
    def bits(self) -> int:
        digits = re.search(r"\d+", self.element)
        return int(digits[0]) if digits else 8 * (self.element == "bool")

    @property
    def bytes(self) -> int:
        return self.size * self.bits // 8

    @property
    def is_float(self) -> bool:
        return self.element.startswith(("fp", "bf"))

    @property
    def kind(self) -> str:
        """Of the operation that gives it. Empty for an input, or a value written in place."""
        return self.source.kind if self.source else ""


UNKNOWN = Tensor("", "", ())


@dataclass(frozen=True, eq=False)
class Step:
    kind: str
    arguments: Mapping[str, tuple[Tensor, ...]]
    """Inputs and attributes alike: iOS 18 moved compressed weights from one to the other."""
    results: list[Tensor]

    def argument(self, *keys: str) -> Tensor:
        """The first of these that the operation has."""
        return next((found for key in keys for found in self.arguments.get(key, ())), UNKNOWN)

    @property
    def is_constant(self) -> bool:
        """Constants, and the operations that expand them when the model loads."""
        return self.kind.startswith("const")


def link_step(
    kind: str,
    arguments: Mapping[str, tuple[Tensor, ...]],
    results: list[Tensor],
    known: dict[str, Tensor],
) -> Step:
    """Adds the results to `known`, each pointing back at the step."""
    step = Step(kind, arguments, [])
    values = step.argument("val").values if kind == "const" else None
    step.results.extend(replace(result, values=values, source=step) for result in results)
    known.update((result.name, result) for result in step.results)
    return step


def read_steps(function: Function) -> list[Step]:
    known = {value.name: _read_tensor(value.name, value.type) for value in function.inputs}
    return list(_read_block(function.block_specializations[function.opset], known))


def _read_block(block: Block, known: dict[str, Tensor]) -> Iterator[Step]:
    for operation in block.operations:
        arguments = {
            key: tuple(
                known.get(binding.name, UNKNOWN) if binding.name else _read_value(binding.value)
                for binding in argument.arguments
            )
            for key, argument in operation.inputs.items()
        }
        attributes = operation.attributes
        arguments |= {key: (_read_value(attributes[key]),) for key in attributes if key != "name"}
        results = [_read_tensor(output.name, output.type) for output in operation.outputs]
        yield link_step(operation.type, arguments, results, known)
        for inner in operation.blocks:
            yield from _read_block(inner, known)


def _read_tensor(name: str, declared: ValueType) -> Tensor:
    if not declared.HasField("tensorType"):
        return Tensor(name, "", ())
    tensor = declared.tensorType
    shape = tuple(d.constant.size if d.HasField("constant") else None for d in tensor.dimensions)
    return Tensor(name, _ELEMENTS.get(tensor.dataType, ""), shape if tensor.rank >= 0 else (None,))


def _read_value(value: MilValue) -> Tensor:
    tensor = _read_tensor("", value.type)
    if value.HasField("blobFileValue"):
        return replace(tensor, blob=(value.blobFileValue.fileName, value.blobFileValue.offset))
    if is_setting(tensor):
        return replace(tensor, values=tuple(map(int, read_immediate(value).ravel())))
    return tensor


def is_setting(tensor: Tensor) -> bool:
    return tensor.element in ("int32", "bool") and 0 < tensor.size <= LONGEST_SETTING
