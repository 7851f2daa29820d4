"""A folder for a web server. The versions lie side by side, with the index above them."""

import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from depthpack.digests import Digests, File
from depthpack.errors import DepthpackError, UsageError
from depthpack.files import clone_or_copy, locked, write_aside, write_file
from depthpack.publish import history
from depthpack.publish.delivery import (
    Announce,
    Delivery,
    Publication,
    compare,
    overwrite_error,
    sizes,
)
from depthpack.publish.descriptions import INDEX, INDEX_PAGE, outdated_pages, pages
from depthpack.publish.history import History, Published
from depthpack.publish.retraction import Retraction
from depthpack.release.manifest import MANIFEST, Manifest, parse_manifest

_PLACEHOLDER = "{version}"
_VERSION = re.compile(r"\d+\.\d+\.\d+(?:-[\w.-]+)?")


@dataclass(frozen=True)
class _Site:
    root: Path
    """Where the index lies."""
    pattern: str
    """A version's folder as seen from there, or "." for a lone version."""

    def location(self, version: str) -> str:
        return self.pattern.replace(_PLACEHOLDER, version)

    def read_history(self) -> History:
        if self.pattern == ".":
            is_there = (self.root / MANIFEST).is_file()
            versions = [parse_manifest(self.root / MANIFEST).release.version] if is_there else []
        else:
            literals = map(re.escape, self.pattern.partition("/")[0].split(_PLACEHOLDER))
            name = re.compile(f"({_VERSION.pattern})".join(literals))
            children = os.listdir(self.root) if self.root.is_dir() else []
            versions = [found[1] for found in map(name.fullmatch, children) if found]
        return history.in_order(
            history.read_published(self.root / self.location(v), v, self.location(v))
            for v in versions
            if os.path.exists(self.root / self.location(v) / MANIFEST)
        )

    def read_elsewhere(self) -> History:
        """The versions that the index lists outside the pattern, from another --folder."""
        try:
            entries = json.loads(_read(self.root / INDEX) or b"")["versions"]
            listed = {str(entry["version"]): str(entry["location"]) for entry in entries}
        except (ValueError, TypeError, KeyError):
            return []
        return [
            history.read_published(self.root / location, version, location)
            for version, location in listed.items()
            if location != self.location(version)
            and os.path.exists(self.root / location / MANIFEST)
        ]

    def read_others(self, version: str, manifest: Manifest | None) -> History:
        """Every other version of this package, in whichever folder."""
        elsewhere = (e for e in self.read_elsewhere() if not _is_other_package(e, manifest))
        found = {entry.version: entry for entry in (*elsewhere, *self.read_history())}
        return history.in_order(entry for entry in found.values() if entry.version != version)

    def outdated_pages(self, entry: Published) -> tuple[dict[str, bytes], tuple[str, ...]]:
        wanted = pages(entry, history.put(self.read_others(entry.version, entry.manifest), entry))
        kept: tuple[str, ...] = ()
        if any(_is_other_package(other, entry.manifest) for other in self.read_elsewhere()):
            del wanted[INDEX], wanted[INDEX_PAGE]
            kept = (
                f"{self.root} keeps its {INDEX} and {INDEX_PAGE}, which list another package. For "
                "an index of this one, publish it below a folder of its own.",
            )
        changed, remarks = outdated_pages(wanted, str(self.root), lambda p: _read(self.root / p))
        return changed, remarks + kept

    def write_pages(self, entry: Published) -> None:
        for path, content in self.outdated_pages(entry)[0].items():
            write_file(self.root / path, content)


def find_folder(target: str, version: str) -> Path:
    site = _find_site(target, version)
    return site.root / site.location(version)


def prepare(target: str, publication: Publication) -> Delivery:
    site = _find_site(target, publication.version)
    location = site.location(publication.version)
    folder = site.root / location
    _check_place(folder, publication)
    _check_writable(site.root)

    def look() -> tuple[Published, dict[str, File], tuple[str, ...]]:
        found = site.read_others(publication.version, publication.manifest)
        if there := history.find(site.read_history(), publication.version):
            found = history.put(found, there)
        _check_other_copy(site, publication)
        remarks = history.check_succession(publication, str(site.root), found)
        present = [name for name in publication.files if os.path.lexists(folder / name)]
        missing, kept = compare(
            publication,
            str(folder),
            present,
            lambda name, file: _holds(folder / name, file),
            history.find_manifest(found, publication.version),
        )
        return history.as_published(publication, found, location), missing, remarks + kept

    entry, pending, remarks = look()
    changed_pages, kept_pages = site.outdated_pages(entry)

    def send(tell: Announce) -> None:
        site.root.mkdir(parents=True, exist_ok=True)
        with locked(site.root):
            # Another publisher may have been here since the first look.
            entry, missing, _ = look()
            for name, file in missing.items():
                tell(f"Copying {name} to {folder}")
                with write_aside(folder / name) as aside:
                    # Never a hard link, through which an edit of the build would reach apps.
                    clone_or_copy(file.path, aside)
                    if not _holds(aside, file):
                        raise DepthpackError(f"{file.path} changed while it was copied.")
            site.write_pages(entry)

    return Delivery(
        str(folder), sizes(pending), send, remarks=remarks + kept_pages, pages=sizes(changed_pages)
    )


def prepare_withdrawal(target: str, retraction: Retraction) -> Delivery:
    site = _find_site(target, retraction.version)
    if site.pattern == "." and not (site.root / MANIFEST).exists():
        raise DepthpackError(
            f"{site.root} holds no release. Give --folder as you gave it to `publish`, such as "
            f"'{site.root}/{_PLACEHOLDER}'."
        )
    found = site.read_history()
    entry = retraction.apply(str(site.root), found)
    folder = site.root / entry.location
    for place in (folder, site.root):
        _check_writable(place)
    marker = {n: new for n, new in retraction.marker.items() if _read(folder / n) != new}
    files, links = _list_files(folder)
    deletions = retraction.deletions(entry, files)
    changed_pages, remarks = site.outdated_pages(entry)
    remarks += retraction.remarks(str(site.root), found)
    if retraction.delete:
        remarks += tuple(f"{link} is a link to a folder, whose files stay." for link in links)

    def send(tell: Announce) -> None:
        with locked(site.root):
            for name, content in marker.items():
                write_file(folder / name, content)
            for name in deletions:
                tell(f"Deleting {folder / name}")
                (folder / name).unlink(missing_ok=True)
                for parent in Path(name).parents[:-1]:
                    with contextlib.suppress(OSError):
                        (folder / parent).rmdir()
            site.write_pages(entry)

    return Delivery(
        str(folder),
        sizes(marker),
        send,
        remarks=remarks,
        deletions=tuple(deletions),
        pages=sizes(changed_pages),
    )


def _list_files(folder: Path) -> tuple[list[str], list[Path]]:
    """The paths below `folder`, and its links to folders. Another release may need their files."""
    files, links = [], []
    for parent, folders, names in os.walk(folder):
        files += [Path(parent, name).relative_to(folder).as_posix() for name in names]
        links += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
    return files, links


def _find_site(target: str, version: str) -> _Site:
    parts = list(Path(os.path.expanduser(target)).parts)
    if parts and _PLACEHOLDER not in target:
        # A version that is spelled out means the same as the placeholder.
        parts[-1] = re.sub(rf"(?<![\d.]){re.escape(version)}$", _PLACEHOLDER, parts[-1])
        if _VERSION.fullmatch(parts[-1].removeprefix("v")):
            raise DepthpackError(
                f"--folder names version {parts[-1]}, and this is {version}. Write "
                f"{_PLACEHOLDER} in its place."
            )
        if _PLACEHOLDER not in parts[-1]:
            parts = [re.sub(rf"^(v?){re.escape(version)}$", rf"\1{_PLACEHOLDER}", p) for p in parts]
    first = next((i for i, part in enumerate(parts) if _PLACEHOLDER in part), len(parts))
    return _Site(Path(*parts[:first]), "/".join(parts[first:]) or ".")


def _is_other_package(entry: Published, ours: Manifest | None) -> bool:
    return bool(ours and entry.manifest and entry.manifest.release.name != ours.release.name)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _holds(path: Path, file: File) -> bool:
    return Digests().holds(path, file.bytes, file.sha256)


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UsageError(f"--folder: {nearest} is no folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise DepthpackError(f"You may not write to {nearest}. Choose another --folder.")


def _check_other_copy(site: _Site, publication: Publication) -> None:
    """This version in a folder of another pattern, whose place in the index it would take."""
    ours = publication.manifest
    copy = history.find(site.read_elsewhere(), publication.version)
    if not copy or _is_other_package(copy, ours):
        return
    place = str(site.root / copy.location)
    history.check_succession(publication, place, [copy])
    if copy.manifest and copy.manifest.files_below("archives") != ours.files_below("archives"):
        raise overwrite_error(publication, place, "this version")


def _check_place(folder: Path, publication: Publication) -> None:
    if folder.resolve() == publication.folder.resolve():
        raise UsageError(f"--folder: {folder} is the release itself. Name the web server's folder.")
    _check_writable(folder)
    if (folder / MANIFEST).is_file():
        version = parse_manifest(folder / MANIFEST).release.version
        if version != publication.version:
            raise DepthpackError(
                f"{folder} holds version {version}. Give each version a folder of its own, with "
                "{version} in --folder and in `release.url`."
            )
