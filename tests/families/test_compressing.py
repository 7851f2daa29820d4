"""Calibration, the ranking of layers and rescaling work on every family."""

import numpy as np
import pytest
import torch

from depthpack.compression.calibration import calibrate_quickly, calibrate_thoroughly
from depthpack.compression.gradients import backpropagate
from depthpack.compression.moments import Moments
from depthpack.compression.quantization import quantize
from depthpack.compression.rounding import quantize_calibrated
from depthpack.compression.sensitivity import measure_sensitivities, rank_upgrades
from depthpack.compression.statistics import Statistics, load_statistics
from depthpack.coreml.convert import convert
from depthpack.coreml.package import read_package
from depthpack.coreml.storage import store_weights
from depthpack.families.architecture import POSITIONS
from depthpack.graph.layers import Layer, fold_scale
from depthpack.graph.rescaling import Rescaler
from depthpack.images.reading import read_image_file
from depthpack.runners.evaluator import Evaluator
from depthpack.runners.session import run_clip
from depthpack.schema.sizes import Size
from depthpack.util.resources import CALIBRATION_PHOTOS
from support.models import edited, reference_for, scene, tiny_weights

SIZE = Size(98, 70)
MODELS = ["prompt-small", "video-small", "small+poses"]


def write(folder, weights, precision, **options):
    stored = store_weights(weights, folder / "weight.bin", precision, "iOS17", **options)
    parts = (stored, folder / "weight.bin", weights.read(POSITIONS), [SIZE])
    convert(folder / "x.mlpackage", weights.architecture, *parts)
    return folder / "x.mlpackage"


def error(runner, weights):
    architecture = weights.architecture
    clip = architecture.samples([scene(SIZE), 255 - scene(SIZE), scene(SIZE)[::-1].copy()], SIZE)
    built = run_clip(runner, architecture.interface(SIZE, "fp16", "arrays"), clip)
    pairs = zip(built, map(reference_for(weights).predict, clip), strict=True)
    return np.mean([np.abs(a["depth"] - b["depth"]).mean() / b["depth"].mean() for a, b in pairs])


def rounder(folder):
    return lambda module, layer, precision: quantize_calibrated(
        layer, precision, load_statistics(folder, module, layer.name)
    )


@pytest.mark.parametrize("model", MODELS)
def test_calibration_lowers_the_error(model, tmp_path):
    weights, photos = tiny_weights(model), list(map(read_image_file, CALIBRATION_PHOTOS))
    calibrate_quickly(weights, photos, tmp_path)
    plain = Evaluator(write(tmp_path / "plain", weights, "pal4"))
    calibrated = Evaluator(write(tmp_path / "quick", weights, "pal4", rounder=rounder(tmp_path)))
    assert error(calibrated, weights) < 0.8 * error(plain, weights)


@pytest.mark.parametrize("width", [100, 1700])
def test_columns_take_up_each_others_errors_in_bands_and_groups(width):
    """The inputs here are a few mixtures, on which rounding should leave next to no error."""
    random = np.random.RandomState(0)
    layer = Layer("x", np.float32(random.randn(8, width, 1, 1)), None)
    samples = np.float32(random.randn(3000, 4) @ random.randn(4, width) + random.randn(width))
    inputs = Moments()
    for part in np.split(samples, 2):
        inputs.add(part)
    rounded = quantize_calibrated(layer, "int8", Statistics(inputs.mean, inputs.feedback(), None))
    left = samples @ (rounded.values() - layer.matrix).T + rounded.bias_shift
    plain = samples @ (quantize(layer.matrix, "int8").values() - layer.matrix).T
    assert np.square(left).sum() < 15 / width * np.square(plain).sum()


@pytest.mark.parametrize("model", MODELS)
def test_thorough_calibration_lowers_the_error_and_ranks_the_layers(model, tmp_path):
    weights, photos = tiny_weights(model), list(map(read_image_file, CALIBRATION_PHOTOS))
    calibrate_thoroughly(weights, photos, tmp_path, 84, "arrays")
    plain = Evaluator(write(tmp_path / "plain", weights, "pal4"))
    calibrated = Evaluator(write(tmp_path / "thorough", weights, "pal4", rounder=rounder(tmp_path)))
    assert error(calibrated, weights) < 0.8 * error(plain, weights)
    layers = measure_sensitivities(weights, photos, 56, statistics=tmp_path)
    assert len(rank_upgrades(layers, ["pal4", "fp16"])) > 30


def test_the_ranking_leaves_out_what_rows_make_up_for(tmp_path):
    weights, photos = tiny_weights("small"), list(map(read_image_file, CALIBRATION_PHOTOS))
    calibrate_thoroughly(weights, photos, tmp_path, 56, "arrays")

    def felt():
        layers = measure_sensitivities(weights, photos, 56, statistics=tmp_path)
        return np.array([np.square(layer.gradient).sum() for layer in layers])

    with_rows = felt()
    for file in tmp_path.glob("*.rows.npz"):
        file.unlink()
    assert with_rows.sum() < 0.7 * felt().sum()


@pytest.mark.parametrize("side", [-1, 1])
def test_calibrated_int8_spends_no_codes_on_the_side_without_weights(side):
    random = np.random.RandomState(0)
    rows = [*np.abs(random.randn(30, 200)), np.zeros(200), np.full(200, 1e-9), np.full(200, 3)]
    layer, inputs = Layer("x", side * np.float32(rows)[..., None, None], None), Moments()
    inputs.add(np.float32(random.randn(4000, 200)))
    rounded = quantize_calibrated(layer, "int8", Statistics(inputs.mean, inputs.feedback(), None))
    errors, plain = (x.values() - layer.matrix for x in (rounded, quantize(layer.matrix, "int8")))
    assert errors.std() < 0.6 * plain.std() and np.abs(errors).max() < 0.02


def test_a_wide_error_counts_for_more_than_a_thin_one_of_the_same_square():
    """As it does in the mean error. Here the wide one's mean is eight times the thin one's."""
    depth = torch.ones(300, 64, 64, requires_grad=True)
    backpropagate({"depth": depth}, "arrays", torch.Generator().manual_seed(0))
    wide, thin = depth.grad.sum((1, 2)), 8 * depth.grad[:, 20].sum(1)
    assert 1.5 * thin.std() < wide.std() < 8 * thin.std()


def test_groups_of_rows_get_palettes_of_their_own():
    random = np.random.RandomState(0)
    sizes = np.repeat([1e-3, 1, 0.03], 16)[:, None, None, None]
    layer = Layer("x", np.float32(random.randn(48, 200, 1, 1) * sizes), None)
    inputs, gradients = Moments(), Moments()
    inputs.add(np.float32(random.randn(4000, 200)))
    gradients.add(np.float32(random.randn(4000, 48) / sizes.ravel()))
    for rows in (None, gradients.feedback()):
        statistics = Statistics(inputs.mean, inputs.feedback(), rows)
        values = quantize_calibrated(layer, "pal4", statistics, grouped=True).values()
        assert (values - layer.matrix).std(axis=1) / sizes.ravel() == pytest.approx(0.1, abs=0.06)


@pytest.mark.parametrize("precision", ["int8", "pal6"])
def test_rows_take_up_each_others_errors_whatever_was_folded_into_them(precision):
    """The outputs here depend on a few mixtures of the rows, which rounding should spare."""
    random = np.random.RandomState(0)
    source = Layer("x", random.randn(96, 40, 1, 1).astype(np.float32), None)
    gains = np.exp(random.randn(96)).astype(np.float32) if precision == "int8" else np.full(96, 2)
    layer = fold_scale(source, np.float32(gains), precision)
    mixtures = random.randn(6, 96) * np.exp(random.randn(96) / 2)
    inputs, gradients = Moments(), Moments()
    inputs.add(random.randn(4000, 40).astype(np.float32))
    gradients.add((random.randn(4000, 6) @ mixtures).astype(np.float32))

    def loss(rows):
        statistics = Statistics(inputs.mean, inputs.feedback(), rows)
        values = quantize_calibrated(layer, precision, statistics).values()
        return np.square(mixtures @ (values / gains[:, None] - source.matrix)).sum()

    assert loss(gradients.feedback()) < 0.1 * loss(None)


@pytest.mark.parametrize("model", MODELS)
def test_an_overflow_in_the_head_is_rescaled(model, tmp_path):
    weights = edited(
        tiny_weights(model),
        output_conv2__0__weight=lambda weight: weight * 3e5,
        output_conv2__0__bias=lambda bias: bias * 3e5,
        output_conv2__2__weight=lambda weight: weight / 3e5,
        # These two are in the video model's motion modules.
        to_out__0__bias=lambda bias: bias + 1e5 * (np.arange(len(bias)) == 3),
        proj_out__weight=lambda weight: weight / 1e4,
    )
    loud = write(tmp_path / "loud", weights, "fp16", force_fp32=True)
    rescaler = Rescaler(read_package(loud).model.mlProgram.functions["main"])

    class Watched:
        def predict(self, inputs):
            return Evaluator(loud).predict(inputs, rescaler.watch)

    assert error(Watched(), weights) < 1e-4
    factors = rescaler.choose_factors()
    assert (
        error(Evaluator(write(tmp_path / "fit", weights, "fp16", factors=factors)), weights) < 5e-3
    )


def test_the_ranking_reaches_the_camera_layers_unless_depth_is_the_only_output():
    weights, photos = tiny_weights("small"), [scene(SIZE)]
    for output, count in (("arrays", 2), ("image", 0)):
        ranked = rank_upgrades(measure_sensitivities(weights, photos, 56, output), ["int8", "fp16"])
        assert sum(upgrade.layer.startswith("cam_dec") for upgrade in ranked) == count
