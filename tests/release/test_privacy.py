"""Which photos count as the user's own, on made-up records."""

import pytest
from publish.samples import contents, write_release
from released.workspace import furnish
from swift.samples import digest, variant

from depthpack.cli.arguments import read_matrix
from depthpack.digests import Digests
from depthpack.errors import DepthpackError
from depthpack.pipeline.staleness import hash_inputs
from depthpack.release.evidence import read_evidence, signed_off
from depthpack.release.manifest import read_manifest
from depthpack.release.privacy import exposed_photos, public_copy, withhold_photos
from support.builds import write_matrix
from support.cli import depthpack
from support.manifests import made_up

CALIBRATED = {"calibration": ("nursery.jpg",)}


@pytest.fixture
def built_in(tmp_path):
    text = "models: [small]\nsizes: [56]\nprecisions: [pal6]\ncalibration: builtin\n"
    (package,) = read_matrix(write_matrix(tmp_path, text)).packages
    record = variant(
        calibration=[photo.name for photo in package.recipe.calibration],
        inputs=hash_inputs(package, Digests()),
    )
    photos = {"photos": tuple(photo.name for photo in package.photos)}
    return record.model_copy(update={"verification": record.verification.model_copy(update=photos)})


def test_built_in_photos_are_public(built_in):
    assert withhold_photos(built_in) == built_in and exposed_photos(made_up([built_in])) == []


def test_a_photo_under_a_built_in_name_is_private(built_in):
    record = built_in.model_copy(update={"inputs": built_in.inputs | {"photos": digest("mine")}})
    assert exposed_photos(made_up([record])) == ["chelsea.jpg", "coffee.jpg"]
    assert withhold_photos(record).calibration == built_in.calibration


def test_without_a_hash_only_the_whole_built_in_set_is_public(built_in):
    record = built_in.model_copy(update={"inputs": {}})
    assert exposed_photos(made_up([record])) == []
    one = record.verification.model_copy(update={"photos": ("coffee.jpg",)})
    record = record.model_copy(update={"verification": one})
    assert exposed_photos(made_up([record])) == ["coffee.jpg"]


@pytest.mark.parametrize("allowed", [False, True])
def test_a_public_merge_follows_the_matrix(allowed, tmp_path):
    out = write_release(tmp_path / "out", variant=CALIBRATED, publish_images=allowed)
    depthpack("merge", out, "--public", "--out", tmp_path / "new")
    assert any(b"nursery" in data for data in contents(tmp_path / "new").values()) == allowed


def test_the_names_of_calibration_photos_stay_private(tmp_path):
    out = write_release(tmp_path / "out", variant=CALIBRATED)
    assert b"nursery" in (out / "report.html").read_bytes()
    assert not any(
        b"nursery" in content for content in contents(public_copy(out, tmp_path)).values()
    )
    notes = depthpack("diff", write_release(tmp_path / "old"), out, "--markdown").out
    assert "calibration: none → 1 photo" in notes and "nursery" not in notes


def test_an_edited_manifest_gets_no_new_checksums(tmp_path):
    manifest = write_release(tmp_path / "out", variant=CALIBRATED) / "manifest.json"
    manifest.write_text(manifest.read_text().replace("Apache-2.0", "MIT"))
    with pytest.raises(DepthpackError, match="does not match its line"):
        public_copy(tmp_path / "out", tmp_path)


def test_a_release_by_the_first_version(tmp_path):
    out = furnish(tmp_path) / "release"
    assert exposed_photos(read_manifest(out)) == ["photo.png"]
    assert "`publish --folder` copies their names" in depthpack("verify", out, "--files-only").err
    public = public_copy(out, tmp_path)
    assert not any(b"photo.png" in content for content in contents(public).values())
    assert not (public / "previews").exists()
    assert signed_off(read_manifest(public), read_evidence(public))
    depthpack("verify", public, "--files-only")
