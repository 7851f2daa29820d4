"""A whole publication: check the release, then every destination, and only then send."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from depthpack.digests import Digests
from depthpack.errors import DepthpackError
from depthpack.files import locked
from depthpack.publish import guards, to_folder, to_git, to_github, to_hub
from depthpack.publish.delivery import Announce, Delivery, Publication
from depthpack.publish.retraction import Retraction
from depthpack.publish.shipping import files_without_thumbnails, published_files
from depthpack.release.evidence import EVIDENCE, read_evidence
from depthpack.release.manifest import CHECKSUMS, MANIFEST, REPORT, Manifest, read_manifest
from depthpack.release.privacy import MERGE_ADVICE, exposed_photos, public_copy
from depthpack.release.withdrawal import Withdrawal
from depthpack.text import first_few


@dataclass(frozen=True)
class Destination:
    metavar: str
    help: str
    prepare: Callable[[str, Publication], Delivery]
    prepare_withdrawal: Callable[[str, Retraction], Delivery]


DESTINATIONS = {
    "folder": Destination(
        "DIR",
        "the folder that a web server shows at `release.url`; may hold {version}",
        to_folder.prepare,
        to_folder.prepare_withdrawal,
    ),
    "hub": Destination(
        "OWNER/NAME",
        "a model repository on the Hugging Face Hub",
        to_hub.prepare,
        to_hub.prepare_withdrawal,
    ),
    "github": Destination(
        "OWNER/NAME",
        "a GitHub repository, for a release",
        to_github.prepare,
        to_github.prepare_withdrawal,
    ),
    # Last: once the tag exists, apps resolve it and download from the others.
    "git": Destination(
        "URL",
        "the git remote of the Swift package",
        to_git.prepare,
        to_git.prepare_withdrawal,
    ),
}
"""In the order of sending. Each is a flag of `publish` and `withdraw`."""


@dataclass(frozen=True)
class Options:
    without_mac: bool
    allow_break: bool
    private: bool
    patience: float


@dataclass(frozen=True)
class Prepared:
    publication: Publication
    deliveries: Mapping[str, Delivery]
    """By kind of destination, in the order of sending."""
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]
    """Of private photos that go out."""


@contextlib.contextmanager
def prepare(
    folder: Path, targets: Mapping[str, str], options: Options, tell: Announce
) -> Iterator[Prepared]:
    """Changes nothing anywhere. Within the block, no build can change `folder` either."""
    if not folder.is_dir():
        raise DepthpackError(f"{folder} is no folder. Name the output of `depthpack build`.")
    with (
        locked(folder, shared=True, on_wait=lambda: tell("Waiting for another depthpack command.")),
        _scratch_near(folder) as scratch,
    ):
        built = read_manifest(folder)
        evidence = read_evidence(folder)
        remarks = guards.check(folder, built, evidence, without_mac=options.without_mac)
        publication = _publication(public_copy(folder, scratch), scratch, options)
        manifest, photos = publication.manifest, first_few(exposed_photos(built))
        if photos:
            publication = replace(publication, original=folder)
        for_folder, warnings = None, []
        if photos and built.predates_privacy and "folder" in targets:
            for_folder, warning = _keep_first_manifest(folder, targets["folder"], scratch, options)
            warnings.append(warning)
        if photos and not (for_folder and targets.keys() == {"folder"}):
            others = " at the other destinations" if for_folder else ""
            remarks.append(
                f"Your own photos stay here: the manifest and report{others} leave them out. "
                "`verify: publish_images: true` in the matrix would send them."
            )

        deliveries = {}
        for kind, destination in DESTINATIONS.items():
            if kind not in targets:
                continue
            sent = for_folder if for_folder and kind == "folder" else publication
            delivery = deliveries[kind] = destination.prepare(targets[kind], sent)
            if delivery.private and delivery.url == manifest.release.url:
                publication = replace(publication, needs_login=True)
        remarks += [remark for delivery in deliveries.values() for remark in delivery.remarks]
        remarks += _url_remarks(manifest, deliveries)
        yield Prepared(publication, deliveries, tuple(remarks), tuple(warnings))


@contextlib.contextmanager
def prepare_withdrawal(
    version: str, withdrawal: Withdrawal | None, targets: Mapping[str, str], *, delete: bool
) -> Iterator[Mapping[str, Delivery]]:
    """Changes nothing anywhere. With no `withdrawal`, prepares to take one back."""
    with tempfile.TemporaryDirectory(prefix="depthpack-withdraw-") as scratch:
        retraction = Retraction(version, withdrawal, delete, Path(scratch))
        yield {
            kind: destination.prepare_withdrawal(targets[kind], retraction)
            for kind, destination in DESTINATIONS.items()
            if kind in targets
        }


def send(deliveries: Mapping[str, Delivery], tell: Announce) -> None:
    for delivery in deliveries.values():
        try:
            delivery.send(tell)
        except DepthpackError as error:
            raise DepthpackError(
                f"{error}\nWhat was sent stays. Run the same command again to go on."
            ) from None


@contextlib.contextmanager
def _scratch_near(folder: Path) -> Iterator[Path]:
    """On the release's own disk if possible, where its files can be linked instead of copied."""
    parent, device = folder.resolve().parent, folder.stat().st_dev
    is_elsewhere = os.stat(tempfile.gettempdir()).st_dev != device
    is_usable = parent.stat().st_dev == device and os.access(parent, os.W_OK)
    where = parent if is_elsewhere and is_usable else None
    with tempfile.TemporaryDirectory(prefix=".depthpack-publish-", dir=where) as scratch:
        yield Path(scratch)


def _publication(folder: Path, scratch: Path, options: Options) -> Publication:
    manifest = read_manifest(folder)
    files = published_files(folder, manifest, scratch)
    return Publication(
        folder,
        manifest,
        files,
        read_evidence(folder) if EVIDENCE in files else None,
        scratch,
        options.patience,
        options.allow_break,
        options.private,
    )


def _keep_first_manifest(
    folder: Path, target: str, scratch: Path, options: Options
) -> tuple[Publication, str]:
    """What --folder gets of a release by depthpack 0.1 that has private photos, and a warning."""
    whole = _publication(folder, scratch / "whole", options)
    photos = first_few(exposed_photos(whole.manifest))
    place = to_folder.find_folder(target, whole.version)
    report = whole.files[REPORT]
    if Digests().holds(place / REPORT, report.bytes, report.sha256):
        return whole, (
            f"WARNING: {place} already has the names and thumbnails of your own photos: {photos}. "
            f"depthpack never replaces a file. To take the thumbnails down, delete {REPORT} and "
            f"{CHECKSUMS} there and publish again."
        )
    files = files_without_thumbnails(folder, whole.manifest, scratch / "cleaned")
    return replace(whole, files=files, original=folder), (
        f"WARNING: depthpack 0.1 built this release, so --folder copies its {MANIFEST} as it is, "
        f"with the names of your own photos: {photos}. No picture of them goes out. {MERGE_ADVICE}"
    )


def _url_remarks(manifest: Manifest, deliveries: Mapping[str, Delivery]) -> list[str]:
    release = manifest.release
    served = [delivery.url for delivery in deliveries.values() if delivery.url]
    if not release.url:
        if all(variant.id in release.bundled for variant in manifest.variants):
            return []
        example = f", such as {served[0]}," if served else ""
        return [
            f"The matrix has no `release.url`{example} so apps must name a server for the "
            "variants that are not bundled."
        ]
    if served and "folder" not in deliveries and release.url.lower() not in map(str.lower, served):
        return [f"Apps download from {release.url}, but these archives go to {served[0]}."]
    return []
