"""Estimates the error that rounding each layer causes, and so where more bits help most."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from depthpack.compression.gradients import as_samples, backpropagate, make_batches
from depthpack.compression.quantization import choose_levels
from depthpack.compression.statistics import Feedback, load_statistics
from depthpack.compression.views import make_unseen_views
from depthpack.families.architecture import POSITIONS, Weights
from depthpack.schema.arrays import Floats, RGBImage
from depthpack.schema.precisions import PRECISIONS
from depthpack.schema.records import OutputStyle, Precision
from depthpack.schema.sizes import Size, in_whole_patches

_VIEWS, _LARGEST_VIEW = 4, 448
"""On smaller views the early layers look less sensitive than they are."""


class Upgrade(NamedTuple):
    """One layer moving to the next finer precision."""

    layer: str
    precision: Precision
    bytes: int


class Sensitivity(NamedTuple):
    name: str
    matrix: Floats
    gradient: Floats
    """How far the outputs move for each weight's rounding error."""
    costs: Floats | None
    """What its palettes are fitted to."""
    size: int
    """How many weights the package stores for it."""


def rank_upgrades(
    layers: Iterable[Sensitivity], ladder: Sequence[Precision], *, grouped: bool = False
) -> list[Upgrade]:
    """From every layer at the ladder's first precision to every layer at its last.

    Those that remove the most error for each byte come first.
    """
    ranked = []
    for layer in layers:
        # The table's channels are not its first axis, so it cannot have int8's steps.
        steps = ["pal8" if p == "int8" and layer.name == POSITIONS else p for p in ladder]
        errors = [_estimate_error(layer, precision, grouped) for precision in steps]
        worth = math.inf
        for step, precision in enumerate(steps[1:]):
            added = layer.size * (PRECISIONS[precision].bits - PRECISIONS[steps[step]].bits) // 8
            # A layer's steps must stay in order, even where a later one is worth more.
            worth = min(worth, (errors[step] - errors[step + 1]) / added)
            ranked.append((worth, Upgrade(layer.name, precision, added)))
    return [upgrade for _, upgrade in sorted(ranked, key=lambda pair: -pair[0])]


def measure_sensitivities(
    weights: Weights,
    photos: Sequence[RGBImage],
    side: int,
    style: OutputStyle = "arrays",
    statistics: Path | None = None,
    patches: int = 0,
) -> Iterator[Sensitivity]:
    """Of each compressible layer. With `patches`, also of a position table that has so many."""
    architecture = weights.architecture
    reference, folding = architecture.reference(weights), architecture.folding(weights, "fp32")
    modules = [
        module
        for module in folding.modules()
        if architecture.is_compressible(module)
        and (style == "arrays" or folding.feeds_depth(module))
    ]
    sums = dict.fromkeys(modules, torch.zeros(()))
    embedded = torch.zeros(())

    def note(module: str, gradient: Tensor) -> None:
        nonlocal embedded
        samples = as_samples(gradient)
        if module in sums:
            sums[module] = sums[module] + samples.sum(0)
        elif module.endswith("patch_embed.proj"):
            embedded = embedded + samples.square().sum(0)

    def observe(module: str, inputs: Tensor, outputs: Tensor | None) -> None:
        if outputs is not None and outputs.requires_grad:
            outputs.register_hook(lambda gradient: note(module, gradient))

    reference.observe = observe
    for module in modules:
        reference.tensor(f"{module}.weight").requires_grad_()
    generator = torch.Generator().manual_seed(1)
    count = math.ceil(_VIEWS / architecture.image_count)
    # The images of a multi-view sample are in memory together.
    side = min(side, math.isqrt(_LARGEST_VIEW**2 // architecture.image_count))
    size = in_whole_patches(Size(side, side), architecture.size_multiple)
    views = make_unseen_views(photos, size, count, architecture.shrink_filter)
    for batch in make_batches(architecture, views):
        backpropagate(reference.forward(batch), style, generator)

    for module in modules:
        weight, found = folding.read(module).matrix, reference.weight_gradient(module)
        whole = torch.zeros(weight.shape) if found is None else found.flatten(1)
        for layer in folding.layers(module):
            own = slice(None) if layer.source_rows is None else layer.source_rows
            matrix, gradient = weight[own], whole[own]
            known = load_statistics(statistics, module, layer.name) if statistics else None
            if known:
                # The bias takes up the error that the mean input meets.
                for_bias = sums[module].expand(len(whole))[own, None]
                gradient = gradient - for_bias * torch.tensor(known.mean)
                gradient = _leave_untaken(gradient.T, known.columns).T
                gradient = _leave_untaken(gradient, known.rows) if known.rows else gradient
            costs = known.costs() if known else None
            yield Sensitivity(layer.name, matrix, gradient.numpy(), costs, matrix.size)
    if patches and (trained := weights.positions()).size:
        table = np.ascontiguousarray(trained[0, 1:].T)
        each = (embedded / table.shape[1]).sqrt().numpy()[:, None]
        yield Sensitivity(POSITIONS, table, each, None, patches * len(table))


def _leave_untaken(gradient: Tensor, feedback: Feedback) -> Tensor:
    """The gradient for each row's rounding, once the later rows have taken up their shares."""
    order = torch.from_numpy(feedback.order)
    gradient = gradient[order]
    for earlier, band, shares in reversed(list(feedback.bands())):
        gradient[earlier] -= torch.from_numpy(shares) @ gradient[band]
    return gradient[order.argsort()]


def _estimate_error(layer: Sensitivity, precision: Precision, grouped: bool) -> float:
    """The squared error of the outputs, in the same unit for every layer."""
    if not PRECISIONS[precision].is_compressed:
        return 0
    grouped = grouped and layer.name != POSITIONS
    levels = choose_levels(layer.matrix, precision, layer.costs, grouped=grouped)
    rounded = levels.with_nearest(layer.matrix)
    return float(np.square((layer.matrix - rounded.values()) * layer.gradient).sum())
