"""Runs the reference on views of sample photos, to learn how each layer should be rounded.

A layer's inputs show which of its columns can make up for each other's errors. The gradients of
the model's outputs show the same for its rows.
"""

import contextlib
import math
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from depthpack.compression.gradients import as_samples, backpropagate, make_batches
from depthpack.compression.moments import Moments
from depthpack.compression.statistics import save_columns, save_rows
from depthpack.compression.views import make_views
from depthpack.families.architecture import Architecture, Weights
from depthpack.families.common.reference import as_batch
from depthpack.images.resizing import size_of
from depthpack.schema.arrays import Floats, RGBImage
from depthpack.schema.records import OutputStyle
from depthpack.schema.sizes import Size, in_whole_patches

_QUICK_SIDE, _QUICK_VIEWS = 336, 7
_SMALLEST_QUICK_SIDE = 252
"""Such views raise the error by about an eighth."""
_LARGE_VIEWS, _SMALL_VIEWS = 16, 24
_WAITING_TASKS = 3


def calibrate_quickly(weights: Weights, photos: Sequence[RGBImage], folder: Path) -> None:
    """One forward pass, which serves every size and output style of a model."""
    architecture = weights.architecture
    shapes = architecture.tensors()

    def save(module: str, inputs: Tensor, stride: int) -> None:
        moments = Moments()
        for part in inputs.split(_QUICK_VIEWS):
            moments.add(_as_rows(part, shapes[f"{module}.weight"], stride))
        save_columns(folder, module, moments.mean, moments.feedback())

    def observe(module: str, inputs: Tensor, outputs: Tensor | None) -> None:
        if architecture.is_compressible(module):
            later(partial(save, module, inputs, _stride(inputs, outputs)))

    # All the views are in memory at once, so more of them are smaller.
    images = max(_QUICK_VIEWS, len(photos) * architecture.image_count)
    side = max(_SMALLEST_QUICK_SIDE, math.isqrt(_QUICK_VIEWS * _QUICK_SIDE**2 // images))
    views = _make_views(architecture, photos, side, _QUICK_VIEWS)
    reference = architecture.reference(weights, resident=False)
    reference.observe = observe
    with _run_beside(threads=2) as later, torch.inference_mode():
        reference.forward(as_batch(architecture.calibration_samples(views, size_of(views[0]))))


def calibrate_thoroughly(
    weights: Weights, photos: Sequence[RGBImage], folder: Path, side: int, style: OutputStyle
) -> None:
    """More views, `side` pixels wide and two thirds of that, with a backward pass for each."""
    architecture = weights.architecture
    shapes, folding = architecture.tensors(), architecture.folding(weights, "fp32")
    rows_of = {
        module: {layer.name: layer.source_rows for layer in folding.layers(module)}
        for module in folding.modules()
        if architecture.is_compressible(module)
    }
    columns: dict[str, Moments] = {}
    rows: dict[str, Moments] = {}

    def add_inputs(module: str, inputs: Tensor, stride: int) -> None:
        samples = _as_rows(inputs, shapes[f"{module}.weight"], stride)
        columns.setdefault(module, Moments(scratch)).add(samples)

    def add_gradient(module: str, gradient: Tensor) -> None:
        samples = as_samples(gradient).numpy()
        for layer, own in rows_of[module].items():
            part = samples if own is None else samples.take(own, axis=1)
            rows.setdefault(layer, Moments(scratch)).add(_even_out(part))

    def observe(module: str, inputs: Tensor, outputs: Tensor | None) -> None:
        if module in rows_of:
            later(partial(add_inputs, module, inputs.detach(), _stride(inputs, outputs)))
            if outputs is not None and outputs.requires_grad:
                outputs.register_hook(lambda g: later(partial(add_gradient, module, g.clone())))

    def run(side: int, count: int) -> None:
        # A video model's reference remembers frames, so each size has its own.
        reference = architecture.reference(weights)
        reference.observe = observe
        for batch in make_batches(architecture, _make_views(architecture, photos, side, count)):
            backpropagate(reference.forward(batch), style, generator)

    def save_inputs() -> None:
        for module, moments in columns.items():
            save_columns(folder, module, moments.mean, moments.feedback())

    generator = torch.Generator().manual_seed(0)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        with _run_beside(threads=1) as later:
            run(side, _LARGE_VIEWS)
            run(max(2 * side // 3, 2 * architecture.size_multiple), _SMALL_VIEWS)
        with _run_beside(threads=1) as later:
            later(save_inputs)
            for layer, moments in rows.items():
                save_rows(folder, layer, moments.feedback())


def _make_views(
    architecture: Architecture, photos: Sequence[RGBImage], side: int, count: int
) -> list[RGBImage]:
    size = in_whole_patches(Size(side, side), architecture.size_multiple)
    count = math.ceil(count / architecture.image_count)
    return make_views(photos, size, count, architecture.shrink_filter)


def _even_out(gradients: Floats) -> Floats:
    """Takes the root of each sample's length. Otherwise a few tokens outweigh all the others."""
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    return np.asarray(gradients / np.sqrt(np.maximum(lengths, 1e-30)))


def _stride(inputs: Tensor, outputs: Tensor | None) -> int:
    """That of the convolution between them, if they are maps."""
    return 1 if outputs is None else round(inputs.shape[-1] / outputs.shape[-1])


def _as_rows(inputs: Tensor, shape: tuple[int, ...], stride: int) -> Floats:
    """Samples of what each row of the weights is multiplied with."""
    if len(shape) == 4:
        stride = max(stride, 1 + inputs.shape[-1] // 24)  # Large maps have samples to spare.
        padding = tuple(side // 2 for side in shape[2:])
        inputs = functional.unfold(inputs, shape[2:], padding=padding, stride=stride).mT
    return inputs.reshape(-1, math.prod(shape[1:])).numpy()


@contextlib.contextmanager
def _run_beside(threads: int) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Runs tasks beside the caller, which waits when it gets too far ahead. One thread keeps their
    order, which sums need if they are to repeat."""
    waiting: deque[Future[None]] = deque()

    def submit(task: Callable[[], None]) -> None:
        if len(waiting) == _WAITING_TASKS:
            waiting.popleft().result()
        waiting.append(pool.submit(task))

    with ThreadPoolExecutor(threads) as pool:
        yield submit
        for future in waiting:
            future.result()
