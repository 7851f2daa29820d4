"""A family needs nothing but its folder to go from a checkpoint to a release."""

import re

import numpy as np
import pytest

from depthpack import DepthModel
from depthpack.checkpoints.random_weights import write_random_weights
from depthpack.families.catalog import ARCHITECTURES, BUILT_IN
from depthpack.release.manifest import read_manifest
from depthpack.schema.precisions import PRECISIONS
from depthpack.util.resources import PACKAGE, SWIFT_SOURCES, TEMPLATES, VERIFICATION_PHOTOS
from support.builds import build
from support.cli import depthpack
from support.models import reference_for, relative_errors, scene, weights_of
from support.plans import ids, plan

PHOTO = VERIFICATION_PHOTOS[0]
MATRIX = f"""
models:
  mine: {{checkpoint: mine.safetensors, license: MIT, sizes: [56x42]}}
  picture:
    checkpoint: mine.safetensors
    license: MIT
    sizes: [56x42, 42x56]
    combine_sizes: true
    precisions: [pal8]
precisions: [{", ".join(PRECISIONS)}]
calibration: builtin
overrides:
  "picture-*": {{output: image, max_size: 110kB}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    write_random_weights(ARCHITECTURES["tiny"], folder / "mine.safetensors")
    build(folder, MATRIX, rehearse=False)
    return folder


def test_no_shipped_file_names_the_family():
    assert "tiny" not in BUILT_IN
    files = (*PACKAGE.rglob("*.py"), *TEMPLATES.rglob("*.j2"), *SWIFT_SOURCES.rglob("*.swift"))
    assert not [file for file in files if re.search(r"Tiny|\"tiny\"", file.read_text("utf-8"))]


def test_no_code_outside_the_families_imports_one():
    folders = {path.name for path in (PACKAGE / "families").iterdir() if path.is_dir()}
    imported = re.compile(rf"depthpack\.families\.({'|'.join(folders - {'common'})})\b")
    outside = (file for file in PACKAGE.rglob("*.py") if "families" not in file.parts[-3:])
    assert not [file for file in outside if imported.search(file.read_text("utf-8"))]


def test_it_is_planned_at_its_own_sizes(tmp_path):
    assert ids(tmp_path, "models: [tiny]\nprecisions: [fp16]") == [
        "tiny-56x42-fp16",
        "tiny-42x56-fp16",
    ]


def test_its_checkpoint_is_recognised_and_repacked(folder, tmp_path):
    copy = tmp_path / "half.safetensors"
    depthpack("repack", "--input", folder / "mine.safetensors", "--out", copy, "--dtype", "fp16")
    found = depthpack("inspect", copy, "--json").json()
    assert (found["architectures"], found["usable"]) == (["tiny"], True)
    assert list(found["dtypes"]) == ["float16"]
    arguments = ("--input", copy, "--out", tmp_path / "other.safetensors", "--to", "comfyui")
    assert "--to upstream" in depthpack("repack", *arguments, expect=2).err


def test_each_precision_is_built_and_verified(folder):
    variants = read_manifest(folder / "out").variants
    errors = {v.precision: v.verification.errors.mean for v in variants if v.model == "mine"}
    assert list(errors) == list(PRECISIONS)
    assert errors["fp32"] < errors["fp16"] < errors["pal8"] < errors["pal6"] < errors["pal4"]
    assert variants[-1].bytes <= 110_000 and variants[-1].layer_precisions
    planned = plan(folder, MATRIX)["variants"]
    assert [v["multiply_adds"] for v in planned] == [v.cost.multiply_adds for v in variants]
    depthpack("verify", folder / "out")


def test_it_runs_as_its_reference_does(folder):
    image = scene((56, 42))
    expected = reference_for(weights_of("tiny")).predict({"image": image})["depth"][0]
    with DepthModel.open(folder / "out", "mine-*-fp32") as model:
        assert relative_errors(model.predict(image).depth, expected).max() < 1e-4
    with DepthModel.open(folder / "out", "picture-*") as model:
        assert relative_errors(model.predict(image).depth, expected.min() / expected).mean() < 0.05


def test_the_commands_run_and_score_it(folder, tmp_path):
    chosen = ("--model", folder / "out", "--only", "mine-*-int8")
    depthpack("run", PHOTO, *chosen, "--format", "npz", "--out", tmp_path)
    (saved,) = tmp_path.rglob("*.npz")
    assert np.ptp(np.load(saved)["depth"]) > 0

    def score(precision):
        model = ("--model", folder / "out", "--only", f"mine-*-{precision}")
        reference = ("--matrix", folder / "variants.yaml", "--reference-resolution", 56)
        (result,) = depthpack("evaluate", PHOTO, *model, *reference, "--json").json()["results"]
        assert result["against"] == "reference"
        return result["abs_rel"]

    # The reference resizes the photo in its own way, so even the exact model differs from it.
    exact = score("fp32")
    assert 0 < exact < 0.02 and 0 < abs(score("int8") - exact) < 0.001


def test_the_release_names_it_by_its_own_title(folder):
    package = folder / "out" / read_manifest(folder / "out").swift_package
    (model,) = package.rglob("TinyMine.swift")
    assert "public struct TinyMine: DepthModel" in model.read_text("utf-8")
    for page in (package / "NOTICE", folder / "out" / "report.html"):
        assert "Tiny Depth" in page.read_text("utf-8")
