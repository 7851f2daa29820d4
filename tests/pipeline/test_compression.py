"""Calibration, `max_size` and `max_error`, through whole builds."""

import pytest

from depthpack.checkpoints.hub import fetch
from depthpack.checkpoints.random_weights import write_random_weights
from depthpack.families.catalog import ARCHITECTURES
from depthpack.families.sources import HubSource
from depthpack.pipeline import worker
from depthpack.util.errors import DepthpackError
from depthpack.util.resources import CALIBRATION_PHOTOS
from support.builds import build, manifest, stages
from support.models import GOLDEN

BACKBONE = "facebook/dinov2-small"
TINY = "models: [tiny]\nsizes: [56]\n"
NARROW = "models: [narrow-small]\nsizes: [56]\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compression")


def variants(folder, text, *flags, **options):
    outcome = build(folder, text, *flags, **options)
    (found,) = (folder / "out").glob("**/manifest.json")
    return manifest(found.parent)["variants"], outcome


def mean_error(variant):
    return variant["verification"]["checks"][0]["errors"]["mean"]


@pytest.fixture(scope="module")
def plain(folder):
    (half, eight), _ = variants(folder, NARROW + "precisions: [fp16, int8]\ncalibration: none")
    return {"fp16": half, "int8": eight}


def test_a_trained_backbone_with_its_outliers_stays_close_and_gains_from_calibration(tmp_path):
    try:
        fetch(HubSource(BACKBONE))
    except DepthpackError as error:
        pytest.skip(f"{BACKBONE} cannot be had: {error}")
    write_random_weights(ARCHITECTURES["small"], tmp_path / "head.safetensors")
    text = f"""
        models:
          plain: &model
            {{architecture: small, checkpoint: head.safetensors, backbone: {BACKBONE}}}
          tuned: *model
        sizes: [224]
        precisions: [fp16, int8]
        exclude: [tuned-*-fp16]
        calibration: none
        overrides: {{tuned-*: {{calibration: builtin}}}}
    """
    (half, eight, calibrated), outcome = variants(tmp_path, text, rehearse=False)
    assert f"{BACKBONE} replaced {half['backbone_tensors']} tensors" in outcome.err
    assert half["backbone"]["name"] == BACKBONE
    assert mean_error(half) < 0.002 < mean_error(eight)
    assert mean_error(calibrated) < 0.6 * mean_error(eight)
    assert calibrated["bytes"] < 1.001 * eight["bytes"]
    assert calibrated["deployment_target"] == "iOS17"
    assert calibrated["calibration"] == [photo.name for photo in CALIBRATION_PHOTOS]
    assert not set(calibrated["calibration"]) & set(calibrated["verification"]["photos"])


def test_eight_bits_share_one_calibration_and_fewer_bits_another(tmp_path):
    def calibrates(size, precision):
        text = f"models: tiny\nsizes: {size}\nprecisions: {precision}\ncalibration: builtin"
        outcome = build(tmp_path, text, "--cache", tmp_path / "cache")
        return "calibrate" in {stage for _, stage in stages(outcome)}

    assert calibrates(28, "int8") and not calibrates(56, "pal8")
    assert calibrates(56, "pal6") and not calibrates(56, "pal4")


def test_calibrated_palettes_are_for_groups_of_rows_on_ios_18(folder):
    text = TINY + "precisions: pal6\ncalibration: builtin\n"
    for target, groups in (("iOS17", False), ("iOS18", True)):
        (variant,), _ = variants(folder, text + f"deployment_target: {target}")
        (program,) = (folder / "out").glob(f"**/{variant['mlmodelc']}/model.mil")
        assert ("[3, 1, 1, 1, 64, 1]" in program.read_text()) == groups


def test_calibrated_int8_gives_the_same_depth_in_the_form_of_each_target(folder):
    text, errors = TINY + "precisions: int8\ncalibration: builtin\n", []
    for target, zero_points in (("iOS17", "zero_point ="), ("iOS18", "offset = tensor<int8")):
        (variant,), _ = variants(folder, text + f"deployment_target: {target}")
        (program,) = (folder / "out").glob(f"**/{variant['mlmodelc']}/model.mil")
        assert zero_points in program.read_text()
        errors.append(mean_error(variant))
    assert errors[0] == errors[1] < 0.005


def report(folder):
    (path,) = (folder / "out").glob("**/report.html")
    return path.read_text()


def test_a_choice_that_verification_corrected_is_recorded(folder, plain, monkeypatch):
    def run_here(jobs, workers, memory, listener):
        for job in jobs:
            worker._build(job, listener)
            yield worker.Result(job, None, 0)

    monkeypatch.setattr("depthpack.pipeline.scheduling.run_jobs", run_here)
    monkeypatch.setattr("depthpack.pipeline.tuning._MARGINS", (100, 0))  # The first is careless.
    budget = round(mean_error(plain["int8"]) / 2, 5)
    text = NARROW + f"precisions: int8\ncalibration: none\nmax_error: {budget:f}"
    (variant,), _ = variants(folder, text)
    assert mean_error(variant) <= budget and not variant["verification"]["blind"]
    assert "which also set how many layers" in report(folder)


def test_a_budget_keeps_some_layers_in_fp16(folder, plain):
    budget = round(0.7 * mean_error(plain["int8"]), 5)
    text = NARROW + f"precisions: int8\ncalibration: none\nmax_error: {budget:f}"
    (variant,), _ = variants(folder, text)
    assert mean_error(variant) <= budget and variant["verification"]["blind"]
    assert plain["int8"]["bytes"] < variant["bytes"] < 0.85 * plain["fp16"]["bytes"]
    kept = [name for name, stored in variant["layer_precisions"].items() if stored == "fp16"]
    assert kept[0] in report(folder)


def test_a_size_is_filled_with_the_best_layers_whatever_verifies_them(folder):
    (even,), _ = variants(folder, NARROW + "precisions: pal6\ncalibration: builtin")
    limit = round(1.1 * even["bytes"], -3)
    text = NARROW + f"precisions: pal6\nmax_size: {limit / 1e6}MB\n"
    (fitted,), _ = variants(folder, text)
    assert fitted["calibration"] == even["calibration"]
    assert 0.97 * limit < fitted["bytes"] <= limit and mean_error(fitted) < mean_error(even)
    assert "pal8" in fitted["layer_precisions"].values()
    (other,), outcome = variants(folder, text + f"verify: {{images: {GOLDEN}/scene-504x378.png}}")
    assert other["content_sha256"] == fitted["content_sha256"]
    assert "max_size" not in {stage for _, stage in stages(outcome)}


def test_a_budget_below_fp16s_own_error_is_refused(folder):
    failure = build(folder, TINY + "precisions: int8\nmax_error: 0.0001%", expect=1).err
    assert "even with every layer in fp16" in failure and "Raise `max_error`" in failure
