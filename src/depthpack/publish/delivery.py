"""The interface between publishing and its destinations.

A destination is a module with `prepare(target, publication) -> Delivery`, the like for
`prepare_withdrawal`, and a row in `publishing.py`. `prepare` changes nothing at the host: it
checks rights and limits, compares what is there, and raises if the release cannot go there.
Every destination is prepared before anything is sent. No state is kept between runs, so asking
the host is also how a run resumes.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from depthpack.digests import Digests, File
from depthpack.errors import DepthpackError
from depthpack.publish.growth import Growth
from depthpack.release.evidence import EVIDENCE, Evidence
from depthpack.release.manifest import CHECKSUMS, MANIFEST, REPORT, Manifest
from depthpack.text import first_few

Announce = Callable[[str], None]
"""Takes a line that tells what is happening now."""

_REWRITTEN = {MANIFEST, REPORT, CHECKSUMS}
"""The files that publishing writes anew, where a build has private photos."""


@dataclass(frozen=True)
class Publication:
    """A release that has passed the guards."""

    folder: Path
    manifest: Manifest
    files: Mapping[str, File]
    """What a file host serves side by side, by name. The manifest is last, to mark the end."""
    evidence: Evidence | None
    scratch: Path
    """A temporary folder that outlives every `send`."""
    patience: float
    """The seconds to wait for download URLs to answer."""
    allow_break: bool
    private: bool
    needs_login: bool = False
    """Whether `release.url` is a private repository, which has checked the files by itself."""
    original: Path | None = None
    """The build's folder, where `files` leave out private photos that it has."""

    @property
    def version(self) -> str:
        return self.manifest.release.version

    @property
    def title(self) -> str:
        return f"{self.manifest.release.name} {self.version}"


@dataclass(frozen=True)
class Delivery:
    """What one destination still lacks, and how to send it."""

    place: str
    """For people to read, so never with a token."""
    pending: Mapping[str, int]
    """The size of each file to send."""
    send: Callable[[Announce], None]
    """Also finishes what an earlier run began, so it is called even with nothing pending."""
    url: str | None = None
    """Where the archives will answer, if the destination knows."""
    remarks: tuple[str, ...] = ()
    deletions: tuple[str, ...] = ()
    private: bool | None = None
    """Whether the repository is, where depthpack may create it."""
    growth: Growth | None = None
    pages: Mapping[str, int] = field(default_factory=dict)
    """Like `pending`, for the version's page and the index, which are not the release's files."""


def compare(
    publication: Publication,
    place: str,
    present: Collection[str],
    is_same: Callable[[str, File], bool],
    held: Manifest | None,
) -> tuple[dict[str, File], tuple[str, ...]]:
    """The files that a host lacks, and remarks. Raises if it has any with other bytes.

    `held` is the host's manifest of this version.
    """
    files = publication.files
    differing = [name for name in files if name in present and not is_same(name, files[name])]
    # Each sign-off measures other times, which makes no other release.
    conflicts = [name for name in differing if name != EVIDENCE]
    if publication.original and any(
        name in conflicts and is_same(name, Digests().file(publication.original / name))
        for name in _REWRITTEN
    ):
        raise DepthpackError(
            f"{place} already has this release WITH the names and thumbnails of your own photos, "
            "as depthpack 0.1 published it. depthpack now leaves those out, but never replaces a "
            f"file. To take the photos down, delete {MANIFEST}, {REPORT} and {CHECKSUMS} there "
            "and publish again; the host's history may still keep them. To leave them up, do not "
            "name this destination."
        )
    # depthpack 0.1 published the build's own list.
    if CHECKSUMS in conflicts and is_same(
        CHECKSUMS, Digests().file(publication.folder / CHECKSUMS)
    ):
        conflicts.remove(CHECKSUMS)
    if MANIFEST in conflicts and set(present) >= _REWRITTEN and _is_rewritten(publication, held):
        conflicts = [name for name in conflicts if name not in _REWRITTEN]
    if conflicts:
        raise overwrite_error(publication, place, first_few(conflicts[::-1]))
    remarks = tuple(f"{place} keeps its earlier {name}." for name in differing)
    return {name: file for name, file in files.items() if name not in present}, remarks


def _is_rewritten(publication: Publication, held: Manifest | None) -> bool:
    """Whether another depthpack took the photos out of the same build, with its own report."""
    if not publication.original or not held:
        return False
    ours, theirs = (
        m.model_dump() | {"artifacts": [a for a in m.artifacts if a.path != REPORT]}
        for m in (publication.manifest, held)
    )
    return ours == theirs


def overwrite_error(publication: Publication, place: str, what: str) -> DepthpackError:
    return DepthpackError(
        f"{place} already has other bytes for {what}. Apps may rely on those, so depthpack never "
        f"replaces them. Raise `version:` above {publication.version} in the matrix and build "
        "again, or publish the folder that was published before."
    )


def sizes(files: Mapping[str, File | bytes]) -> dict[str, int]:
    return {name: len(f) if isinstance(f, bytes) else f.bytes for name, f in files.items()}
