"""Calibration on weights, inputs and machines that are out of the ordinary."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from depthpack.checkpoints.random_weights import random_weights
from depthpack.compression.calibration import calibrate_quickly, calibrate_thoroughly
from depthpack.compression.moments import Moments
from depthpack.compression.rounding import quantize_calibrated
from depthpack.compression.statistics import Statistics, load_statistics
from depthpack.compression.views import read_photos
from depthpack.families.catalog import ARCHITECTURES
from depthpack.families.multiview.multiview_models import POSES, sample_poses
from depthpack.graph.layers import Layer, fold_scale
from depthpack.images.reading import read_image_file
from depthpack.util.errors import DepthpackError
from depthpack.util.resources import CALIBRATION_PHOTOS
from support.models import edited, reference_for, tiny_weights

WEIGHT = np.float32(np.random.RandomState(0).randn(48, 64, 1, 1))


@pytest.fixture(scope="module")
def statistics():
    random, inputs, gradients = np.random.RandomState(1), Moments(), Moments()
    inputs.add(np.float32(random.randn(4000, 64)))
    gradients.add(np.float32(random.randn(4000, 48)))
    return Statistics(inputs.mean, inputs.feedback(), gradients.feedback())


def test_weights_that_rescaling_made_tiny_get_as_good_a_palette(statistics):
    def error(size):
        layer = Layer("x", WEIGHT * size, None)
        return (quantize_calibrated(layer, "pal4", statistics).values() - layer.matrix).std() / size

    assert error(2**-17) < 1.1 * error(2**-5)


@pytest.mark.parametrize("dead", [0, 1e-43])
def test_a_layer_scale_that_has_decayed_to_nothing(dead, statistics):
    scale = np.float32(np.where(np.arange(48) % 16, 1, dead))
    layer = fold_scale(Layer("x", WEIGHT, None), scale, "int8")
    rounded = quantize_calibrated(layer, "int8", statistics)
    assert np.abs(rounded.values() - layer.matrix).max() < 0.03
    assert np.isfinite(rounded.bias_shift).all()


def test_a_reference_that_overflows_gives_no_statistics(tmp_path):
    weights = edited(tiny_weights("small"), output_conv2__2__bias=lambda bias: bias + 100)
    with pytest.raises(DepthpackError, match="overflows on views of the calibration photos"):
        calibrate_thoroughly(weights, read_photos(CALIBRATION_PHOTOS), tmp_path, 28, "arrays")


def test_sums_on_disk_keep_no_file_open(tmp_path):
    """A large model has more of them than the 256 files that macOS lets a process open."""
    before = len(os.listdir("/dev/fd"))
    in_memory, *on_disk = [Moments(), *(Moments(tmp_path) for _ in range(20))]
    for moments in (in_memory, *on_disk):
        for part in np.split(WEIGHT.reshape(-1, 8), 2):
            moments.add(part)
    assert len(os.listdir("/dev/fd")) < before + 10 and not os.listdir(tmp_path)
    assert np.array_equal(on_disk[0].feedback().shares[-1], in_memory.feedback().shares[-1])


def test_many_photos_get_smaller_views(tmp_path, monkeypatch):
    def note(photos, size, count, shrink):
        sides.append(size.width)
        return [photo[:28, :28] for photo in photos]

    sides, photo = [], read_image_file(CALIBRATION_PHOTOS[0])
    monkeypatch.setattr("depthpack.compression.calibration.make_views", note)
    for count in (1, 7, 10, 32):
        calibrate_quickly(random_weights(ARCHITECTURES["tiny"]), [photo] * count, tmp_path)
    assert sides == [336, 336, 280, 252]


def test_only_large_photos_are_shrunk(tmp_path):
    Image.new("RGB", (8960, 2)).save(tmp_path / "wide.png")
    wide, ordinary = read_photos([tmp_path / "wide.png", CALIBRATION_PHOTOS[0]])
    assert wide.shape == (1, 2240, 3)
    assert np.array_equal(ordinary, read_image_file(CALIBRATION_PHOTOS[0]))


def test_the_poses_that_verify_are_no_truer_than_others(tmp_path):
    weights, changed = tiny_weights("small+poses"), {}
    calibrate_quickly(weights, read_photos(CALIBRATION_PHOTOS), tmp_path)
    for module in (f"cam_enc.trunk.{index}.mlp.fc2" for index in range(4)):
        layer = weights.architecture.folding(weights, "fp32").read(module)
        rounded = quantize_calibrated(layer, "pal4", load_statistics(tmp_path, module, module))
        changed[f"{module}.weight"] = rounded.values()
        changed[f"{module}.bias"] = layer.bias + rounded.bias_shift
    built = replace(weights, read=lambda name: changed.get(name, weights.read(name)))

    def error(poses):
        batch = {POSES: torch.tensor([poses])}
        exact, found = (reference_for(w).camera_tokens(batch) for w in (weights, built))
        return (found - exact).std()

    others = [
        [0, 0, 0, 0, 0, 0, 1, 1, 0.8],
        [-1, 0.2, 0, 0.1, 0.3, 0, 0.95, 1, 0.8],
        [-0.5, -0.4, 1, 0, 0.5, 0.1, 0.86, 1, 0.8],
    ]
    assert error(others) < 2 * error(sample_poses(3))


def test_views_are_shrunk_as_the_family_shrinks_its_images(tmp_path):
    """An area filter turns these stripes grey, and a cubic one white."""
    stripes = np.zeros((1008, 1008, 3), np.uint8)
    stripes[1::3] = 255
    means = []
    for shrink in ("area", "cubic"):
        weights = random_weights(ARCHITECTURES["tiny"])
        family = type("Family", (type(weights.architecture),), {"shrink_filter": shrink})
        weights = replace(weights, architecture=family(**vars(weights.architecture)))
        calibrate_quickly(weights, [stripes] * 7, tmp_path)
        means.append(load_statistics(tmp_path, "body.0", "body.0").mean)
    assert not np.allclose(*means, atol=0.01)
