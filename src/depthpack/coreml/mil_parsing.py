"""Reads the steps of a compiled model's `model.mil`, which has one operation on each line."""

import re
from collections.abc import Iterator
from dataclasses import replace

from depthpack.graph.steps import UNKNOWN, Step, Tensor, is_setting, link_step
from depthpack.graph.values import UnsupportedError

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_FUNCTION = re.compile(r"func ([\w@]+)<\w+>(\(.*)")
_OPERATION = re.compile(r"(?:([^=(]+) = )?(\w+)(\(.*[)\]]);?")
# The program's header, and the lines that open and close a block.
_FRAME = re.compile(r"program\(.*|\[.*\]|.*\{|\}.*|")
_TENSOR = re.compile(r"tensor<(\w+), \[([^\]]*)\]>")
_BLOB = re.compile(r'BLOBFILE\(path = [^"]*"(\w*)"\), offset = [^(]*\((\d+)\)')


def parse_steps(text: str) -> dict[str, list[Step]]:
    """By function. A line that it does not understand is an error, never passed over."""
    # Brackets and commas inside strings would pass for syntax.
    text = _STRING.sub(lambda string: '"' + re.sub(r"\W", "_", string[0][1:-1]) + '"', text)
    functions: dict[str, list[Step]] = {}
    steps: list[Step] = []
    known: dict[str, Tensor] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        try:
            if match := _FUNCTION.fullmatch(line):
                steps = functions[match[1]] = []
                inputs = map(_parse_declaration, next(_lists(match[2])))
                known = {tensor.name: tensor for tensor in inputs}
            elif functions and (match := _OPERATION.fullmatch(line)):
                steps.append(_parse_operation(match[1] or "", match[2], match[3], known))
            elif not _FRAME.fullmatch(line):
                raise ValueError(line)
        except (ValueError, StopIteration):
            raise UnsupportedError(f"an unknown form on line {number} of model.mil") from None
    if not functions:
        raise UnsupportedError("no function in model.mil")
    return functions


def _parse_operation(declared: str, kind: str, rest: str, known: dict[str, Tensor]) -> Step:
    arguments = {}
    for items in _lists(rest):
        for key, text in (item.split(" = ", 1) for item in items):
            parts = next(_lists(text)) if text.startswith("(") else [text]
            arguments[key] = tuple(
                _parse_value(part) if "(" in part else known.get(part, UNKNOWN) for part in parts
            )
    results = list(map(_parse_declaration, next(_lists(f"({declared})"))))
    return link_step(kind, arguments, results, known)


def _lists(text: str) -> Iterator[list[str]]:
    """The items in each outermost pair of brackets: `(a, b[1, 2])[c]` has two lists."""
    depth = start = 0
    items: list[str] = []
    for mark in re.finditer(r"[][(){}<>,]", text):
        if depth == 1 and mark[0] in ",)]}>":
            items.append(text[start : mark.start()].strip())
            start = mark.end()
        if mark[0] in "([{<":
            if depth == 0:
                items, start = [], mark.end()
            depth += 1
        elif mark[0] != ",":
            depth -= 1
            if depth == 0:
                yield [item for item in items if item]
    if depth:
        raise ValueError(text)


def _parse_declaration(text: str) -> Tensor:
    declared, name = text.rsplit(" ", 1)
    return _parse_type(name, declared)


def _parse_type(name: str, text: str) -> Tensor:
    if match := _TENSOR.fullmatch(text):
        sides = (side.strip() for side in match[2].split(",") if side)
        return Tensor(name, match[1], tuple(int(s) if s.isdigit() else None for s in sides))
    # From iOS 18, a scalar has only its element's name.
    return Tensor(name, text if text.isalnum() else "", ())


def _parse_value(text: str) -> Tensor:
    declared, content = text.split("(", 1)
    tensor = _parse_type("", declared)
    if blob := _BLOB.match(content):
        return replace(tensor, blob=(blob[1], int(blob[2])))
    if is_setting(tensor):
        numbers = re.findall(r"-?\d+", content.replace("true", "1").replace("false", "0"))
        return replace(tensor, values=tuple(map(int, numbers)))
    return tensor
