"""Keeps the user's own photos out of what is published. The output folder still has them."""

import base64
import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from depthpack.errors import DepthpackError
from depthpack.files import sha256_of, share, write_file
from depthpack.records import Artifact, VariantRecord
from depthpack.release.evidence import EVIDENCE
from depthpack.release.integrity import find_cleaned_report, locate, recheck
from depthpack.release.manifest import (
    CHECKSUMS,
    MANIFEST,
    REPORT,
    Manifest,
    checksum_bytes,
    manifest_bytes,
    preview_files,
    read_manifest,
)
from depthpack.release.withdrawal import WITHDRAWN
from depthpack.resources import CALIBRATION_PHOTOS, VERIFICATION_PHOTOS
from depthpack.text import first_few

_BUILT_IN = {"photos": VERIFICATION_PHOTOS, "calibration": CALIBRATION_PHOTOS}
"""By their key in a variant's `inputs`."""
_PICTURE = re.compile(r"data:image/jpeg;base64,([A-Za-z0-9+/=]*)")
_NOTICE = '<p style="text-align: center">Private photos are left out of this copy.</p>'

MERGE_ADVICE = (
    "To leave the names out too, run `depthpack merge BUILD --out NEW` and publish NEW. That "
    "needs no weights and keeps the models and their sign-off, but writes the Swift package anew."
)


def public_copy(root: Path, scratch: Path) -> Path:
    """The release with no trace of private photos: `root` itself, or a new folder in `scratch`.

    Only the manifest, the report and the checksums differ. The other files are linked where the
    file system allows, so they must not be edited.
    """
    from depthpack.release.report import render_report

    manifest = read_manifest(root)
    if not exposed_photos(manifest):
        return root
    variants = tuple(map(withhold_photos, manifest.variants))
    shown = {path for variant in variants for path in preview_files(variant)}
    hidden = {path for variant in manifest.variants for path in preview_files(variant)} - shown
    # New checksums must not vouch for a manifest or a picture that has changed.
    sources = [a for a in manifest.artifacts if a.path in shown or a.path == REPORT]
    if problems := recheck(root, manifest, sources):
        raise DepthpackError(f"In {root}, {problems[0]}. Build or merge again.")

    folder = scratch / "public"
    kept = [a for a in manifest.artifacts if a.path not in hidden and a.path != REPORT]
    public = manifest.model_copy(update={"variants": variants})
    write_file(folder / REPORT, render_report(public, lambda path: (root / path).read_bytes()))
    report = Artifact(
        path=REPORT, bytes=(folder / REPORT).stat().st_size, sha256=sha256_of(folder / REPORT)
    )
    artifacts = tuple(sorted([*kept, report], key=lambda artifact: artifact.path))
    write_file(
        folder / MANIFEST, manifest_bytes(public.model_copy(update={"artifacts": artifacts}))
    )
    digests = {a.path: a.sha256 for a in artifacts} | {MANIFEST: sha256_of(folder / MANIFEST)}
    write_file(folder / CHECKSUMS, checksum_bytes(digests))
    # What `root` lacks is missing here too, for the usual checks to find.
    for path in (*(artifact.path for artifact in kept), EVIDENCE, WITHDRAWN):
        if (source := locate(root, path)).is_file():
            share(source, folder / path)
    return folder


def clean_first_report(root: Path, manifest: Manifest) -> bytes:
    """The report that depthpack 0.1 wrote, less the user's own photos and their names.

    It is edited rather than rendered again, so that every depthpack gives the same bytes.
    """
    from depthpack.templating import environment

    escape = environment().filters["escape"]
    shown = {path for v in manifest.variants for path in preview_files(withhold_photos(v))}
    public = {base64.b64encode((root / path).read_bytes()).decode() for path in shown}
    page = (root / REPORT).read_bytes().decode()
    page = _PICTURE.sub(lambda found: found[0] if found[1] in public else "data:,", page)
    names = exposed_photos(manifest)
    numbers = dict(zip((str(escape(name)) for name in names), _number(names), strict=True))
    any_name = "|".join(map(re.escape, sorted(numbers, key=len, reverse=True)))
    page = re.sub(rf"(?<![\w.-])(?:{any_name})(?![\w.-])", lambda found: numbers[found[0]], page)
    return page.replace("</body>", f"{_NOTICE}\n</body>").encode()


def describe_exposure(folder: Path, manifest: Manifest) -> list[str]:
    """What `folder` gives away of the user's own photos, as remarks."""
    photos = first_few(exposed_photos(manifest))
    if find_cleaned_report(folder, manifest):
        names = f"The manifest still names your own photos ({photos}). {MERGE_ADVICE}"
        return [
            f"{REPORT} is not the one that the manifest lists, and was checked against {CHECKSUMS} "
            "alone. `publish --folder` takes private photos out of a report by depthpack 0.1.",
            *([names] if photos else []),
        ]
    if not photos:
        return []
    advice = "`depthpack publish` leaves them out; a copy made by hand does not."
    if manifest.predates_privacy:
        advice = f"depthpack 0.1 built it, so `publish --folder` copies their names. {MERGE_ADVICE}"
    return [f"The manifest and report hold your own photos ({photos}). {advice}"]


def exposed_photos(manifest: Manifest) -> list[str]:
    """The user's own photos that this manifest names, and the matrix does not let out."""
    if manifest.release.publish_images:
        return []
    shown = (variant for variant in manifest.variants if not variant.photos_withheld)
    return sorted({name for v in shown for names in own_photos(v).values() for name in names})


def withhold_photos(variant: VariantRecord) -> VariantRecord:
    """The record with numbers for the names of the user's own photos, and no previews of them."""
    if variant.photos_withheld or not (own := own_photos(variant)):
        return variant
    changes: dict[str, object] = {"photos_withheld": True}
    if "photos" in own:
        verification = variant.verification.model_copy(update={"photos": _number(own["photos"])})
        changes |= {"verification": verification, "previews": ()}
    if "calibration" in own:
        changes["calibration"] = _number(own["calibration"])
    return variant.model_copy(update=changes)


def own_photos(variant: VariantRecord) -> dict[str, tuple[str, ...]]:
    """The names of its `photos` and its `calibration`, where they are not depthpack's."""
    used = {"photos": variant.verification.photos, "calibration": variant.calibration}
    return {k: names for k, names in used.items() if not _is_built_in(variant, k, names)}


def _is_built_in(variant: VariantRecord, key: str, names: Sequence[str]) -> bool:
    """A user's photo may have the name of one of ours."""
    ours = {photo.name for photo in _BUILT_IN[key]}
    if digest := variant.inputs.get(key):
        return set(names) <= ours and digest == _hash_built_in(key)
    # depthpack 0.1 recorded no hash, but always used its whole set.
    return not names or set(names) == ours


@functools.cache
def _hash_built_in(key: str) -> str:
    return hashlib.sha256(" ".join(map(sha256_of, _BUILT_IN[key])).encode()).hexdigest()


def _number(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"private photo {number}" for number in range(1, len(names) + 1))
