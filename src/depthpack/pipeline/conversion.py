"""The stages from a checkpoint to a saved `.mlpackage`. Only calibration needs torch."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast

import numpy as np

from depthpack.compression.quantization import Quantized, placeholder
from depthpack.compression.rounding import quantize_calibrated
from depthpack.compression.statistics import load_statistics
from depthpack.compression.views import read_photos
from depthpack.coreml.convert import convert
from depthpack.coreml.storage import Rounder, round_to_nearest, store_weights
from depthpack.graph.builder import StoredWeights
from depthpack.graph.layers import Layer
from depthpack.matrix.build_plan import Recipe
from depthpack.pipeline.inputs import ModelInputs
from depthpack.pipeline.stages import Made, StageRunner, stage_key
from depthpack.schema.records import Precision
from depthpack.schema.sizes import Size
from depthpack.schema.targets import TARGETS
from depthpack.util.errors import DepthpackError
from depthpack.util.files import files_in, sha256_of

PACKAGE_NAME = "model.mlpackage"
_WEIGHTS, _POSITIONS = "weight.bin", "positions.npy"
_LARGEST_VIEW = 336

Trial = Literal["error", "size", "fp32"]
"""What a trial package is for: to be measured as it is, to be weighed, or to be run in fp32."""


@dataclass(frozen=True)
class Conversion:
    """Everything that decides a package's program and weights."""

    inputs: ModelInputs
    recipe: Recipe
    sizes: list[Size]
    combined: bool
    layers: dict[str, Precision] = field(default_factory=dict)
    """Those that are stored in another precision than the recipe's."""
    factors: dict[str, float] = field(default_factory=dict)
    """The rescaling that keeps the package within fp16, where it needs one."""
    rounded: dict[tuple[str, Precision, bool], Quantized] = field(
        default_factory=dict, compare=False
    )
    """A search tries a layer at one precision many times. Copies of a conversion share this."""

    @property
    def searches(self) -> bool:
        return self.recipe.max_size is not None or self.recipe.max_error is not None

    @property
    def view_side(self) -> int:
        """That of a square with as many pixels as the largest size."""
        multiple = self.inputs.architecture.size_multiple
        cells = max(map(math.prod, self.sizes)) // multiple**2
        return max(2, math.isqrt(cells)) * multiple

    @property
    def calibration_side(self) -> int:
        """That of thorough calibration's larger views."""
        multiple = self.inputs.architecture.size_multiple
        return min(self.view_side, _LARGEST_VIEW // multiple * multiple)

    @property
    def groups_palettes(self) -> bool:
        """Groups gain by following the weights that matter, which only calibration knows."""
        return bool(self.recipe.calibration) and TARGETS[self.recipe.deployment_target].ios >= 18

    def calibration_key(self, runner: StageRunner) -> str:
        photos = [runner.cache.digests.sha256(photo) for photo in self.recipe.calibration]
        thorough = self.recipe.needs_gradients and (self.calibration_side, self.recipe.output)
        return stage_key("calibration", self.inputs.identity, photos, thorough)

    def weights_key(self, runner: StageRunner) -> str:
        recipe = self.recipe
        style = (recipe.precision, recipe.deployment_target, recipe.output)
        return stage_key("weights", self.calibration_key(runner), style, self.layers, self.factors)

    def package_key(self, runner: StageRunner) -> str:
        graph = (self.sizes, self.combined, self.recipe.tuned_for)
        return stage_key("convert", self.weights_key(runner), graph)


def convert_model(conversion: Conversion, runner: StageRunner) -> Made[int]:
    """The package without its metadata, and how many tensors a separate backbone replaced."""

    def make(folder: Path) -> int:
        # All sizes share this entry: the checkpoint is read, folded and rounded once.
        stored = runner.run(
            conversion.weights_key(runner),
            lambda into: _store(conversion, into, runner),
            tuple[StoredWeights, int],
        )
        with runner.timed("convert"):
            _write(conversion, folder, stored.entry.folder, stored.value[0])
        return stored.value[1]

    return runner.run(conversion.package_key(runner), make, int)


@contextlib.contextmanager
def trial_package(
    conversion: Conversion, parent: Path, runner: StageRunner, trial: Trial
) -> Iterator[Path]:
    """The same package, for a while. `parent` is a stage's folder, which no killed build keeps."""
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        _write(conversion, folder, folder, _store(conversion, folder, runner, trial)[0])
        written = {file: sha256_of(file) for file in files_in(folder / PACKAGE_NAME).values()}
        yield folder / PACKAGE_NAME
        # What a trial shows is cached, so it must not rest on damaged bytes.
        if any(sha256_of(file) != digest for file, digest in written.items()):
            raise DepthpackError("A trial package was damaged in the cache. Build again.")


def gather_statistics(conversion: Conversion, runner: StageRunner) -> Path | None:
    """Once for all of a model's variants, and again for those that need gradients, if any."""
    if not (photos := conversion.recipe.calibration):
        return None

    def make(folder: Path) -> None:
        with runner.timed("calibrate"), conversion.inputs.open(runner.cache.digests) as weights:
            from depthpack.compression.calibration import calibrate_quickly, calibrate_thoroughly

            images, recipe = read_photos(photos), conversion.recipe
            if recipe.needs_gradients:
                side = conversion.calibration_side
                calibrate_thoroughly(weights, images, folder, side, recipe.output)
            else:
                calibrate_quickly(weights, images, folder)

    return runner.cache.get(conversion.calibration_key(runner), make).folder


def _choose_rounder(conversion: Conversion, runner: StageRunner, trial: Trial | None) -> Rounder:
    if trial == "fp32" or not conversion.recipe.calibration:
        return round_to_nearest
    grouped = conversion.groups_palettes
    if trial == "size":
        return lambda _, layer, precision: placeholder(layer.matrix, precision, grouped=grouped)
    folder = cast(Path, gather_statistics(conversion, runner))

    def round_calibrated(module: str, layer: Layer, precision: Precision) -> Quantized:
        known = conversion.rounded if conversion.searches else {}
        if (key := (layer.name, precision, bool(conversion.factors))) not in known:
            statistics = load_statistics(folder, module, layer.name)
            known[key] = quantize_calibrated(layer, precision, statistics, grouped=grouped)
        return known[key]

    return round_calibrated


def _store(
    conversion: Conversion, folder: Path, runner: StageRunner, trial: Trial | None = None
) -> tuple[StoredWeights, int]:
    recipe, rounder = conversion.recipe, _choose_rounder(conversion, runner, trial)
    with runner.timed("weights"), conversion.inputs.open(runner.cache.digests) as weights:
        stored = store_weights(
            weights,
            folder / _WEIGHTS,
            recipe.precision,
            recipe.deployment_target,
            recipe.output,
            rounder,
            conversion.layers,
            conversion.factors,
            force_fp32=trial == "fp32",
        )
        np.save(folder / _POSITIONS, weights.positions())
    return stored, len(weights.replaced)


def _write(conversion: Conversion, folder: Path, shared: Path, weights: StoredWeights) -> None:
    convert(
        folder / PACKAGE_NAME,
        conversion.inputs.architecture,
        weights,
        shared / _WEIGHTS,
        np.load(shared / _POSITIONS),
        conversion.sizes,
        combined=conversion.combined,
        output=conversion.recipe.output,
        tuned_for=conversion.recipe.tuned_for,
    )
