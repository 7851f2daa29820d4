"""Which files of a release go out."""

from pathlib import Path, PurePosixPath

from depthpack.digests import Digests, File
from depthpack.errors import DepthpackError
from depthpack.files import write_file
from depthpack.release.evidence import EVIDENCE
from depthpack.release.integrity import locate, needed_archives
from depthpack.release.manifest import CHECKSUMS, MANIFEST, REPORT, Manifest, checksum_bytes
from depthpack.release.privacy import clean_first_report


def published_files(folder: Path, manifest: Manifest, scratch: Path) -> dict[str, File]:
    """The archives, which hold the models and the Swift package, and the files about them."""
    listed = {artifact.path: artifact for artifact in manifest.artifacts}
    files: dict[str, File] = {}
    models = (a for v in manifest.variants for a in needed_archives(manifest, v).values())
    for path in dict.fromkeys([*(a.path for a in models), manifest.swift_archive, REPORT]):
        name = PurePosixPath(path).name
        if path not in listed or name in files:
            raise DepthpackError(f"{folder / MANIFEST} is damaged at {path}. Build again.")
        files[name] = File(locate(folder, path), listed[path].bytes, listed[path].sha256)

    # The build's list names folders that a host does not have, and would fail `sha256sum -c`.
    last = {MANIFEST: Digests().file(folder / MANIFEST)}
    hashes = {name: file.sha256 for name, file in (files | last).items()}
    write_file(scratch / CHECKSUMS, checksum_bytes(hashes))
    if (folder / EVIDENCE).exists():
        files[EVIDENCE] = Digests().file(folder / EVIDENCE)
    return files | {CHECKSUMS: Digests().file(scratch / CHECKSUMS)} | last


def files_without_thumbnails(folder: Path, manifest: Manifest, scratch: Path) -> dict[str, File]:
    """For --folder, of a release by depthpack 0.1 that shows private photos.

    Scripts written for that version rely on the manifest's bytes, the list of files and their
    total size. So the manifest stays, and spaces at the end of the report make up the size.
    """
    files = published_files(folder, manifest, scratch)
    size = files[REPORT].bytes + (folder / CHECKSUMS).stat().st_size - files[CHECKSUMS].bytes
    write_file(scratch / REPORT, clean_first_report(folder, manifest).ljust(size))
    files[REPORT] = Digests().file(scratch / REPORT)
    hashes = {name: f.sha256 for name, f in files.items() if name not in (CHECKSUMS, EVIDENCE)}
    write_file(scratch / CHECKSUMS, checksum_bytes(hashes))
    return files | {CHECKSUMS: Digests().file(scratch / CHECKSUMS)}
