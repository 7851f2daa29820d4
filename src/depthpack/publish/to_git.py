"""The Swift package, as one commit with its version tag on a git remote.

The commit holds the package and nothing else. A tag never changes, so the index, and each
version's manifest and withdrawal, are on a branch of their own.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from depthpack.errors import DepthpackError
from depthpack.files import write_file
from depthpack.publish import history
from depthpack.publish import to_github as github
from depthpack.publish.delivery import Announce, Delivery, Publication, overwrite_error, sizes
from depthpack.publish.descriptions import outdated_pages, pages
from depthpack.publish.download_check import check_downloads
from depthpack.publish.git_remote import Remote
from depthpack.publish.growth import estimate_growth
from depthpack.publish.history import Published
from depthpack.publish.retraction import Retraction
from depthpack.records import Artifact
from depthpack.release.versions import is_version, supersedes
from depthpack.release.withdrawal import WITHDRAWN
from depthpack.text import byte_size, first_few

GITHUB_FILE_LIMIT = 100 << 20
GITHUB_PUSH_LIMIT = 2 << 30

_TRAILER = "Depthpack-Version"
_SPARE_BRANCH = "refs/heads/swift-package"
_INDEX_BRANCH = "refs/heads/depthpack-versions"
_ADDRESS = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+(?=/))?[:/](?P<path>.*)")
_SWIFT_API = {
    "product": re.compile(rb'\.library\(\s*name: "([^"]+)"'),
    "variant": re.compile(rb'case \w+_\d+x\d+ = "([^"]+)"'),
}
_API_FILE = re.compile(r"Package\.swift|Sources/[^/]+/Models/[^/]+\.swift")


class _Index:
    """The index branch, and the versions that it or a tag tells of."""

    def __init__(self, remote: Remote, scratch: Path) -> None:
        self._remote = remote
        self._tip = remote.fetch(_INDEX_BRANCH) if _INDEX_BRANCH in remote.references else None
        self.blobs = remote.blobs_in(self._tip) if self._tip else {}
        tags = (name.removeprefix("refs/tags/") for name in remote.references)
        versions = {tag.removeprefix("v") for tag in tags if is_version(tag)}
        for path, blob in self.blobs.items():
            version, _, name = path.partition("/")
            if name in history.RECORDS and is_version(version):
                write_file(scratch / "index" / path, remote.read(blob))
                versions.add(version)
        self.history = history.in_order(
            history.read_published(scratch / "index" / version, version, version)
            for version in sorted(versions)
        )

    def read(self, path: str) -> bytes | None:
        return self._remote.read(self.blobs[path]) if path in self.blobs else None

    def update(
        self, entry: Published, records: Mapping[str, bytes], removed: Sequence[str], message: str
    ) -> tuple[list[str], dict[str, bytes], tuple[str, ...]]:
        """What to push, the files that this changes, and remarks."""
        wanted = pages(entry, history.put(self.history, entry))
        changed, remarks = outdated_pages(wanted, self._remote.place, self.read)
        for name, content in records.items():
            if self.read(path := f"{entry.location}/{name}") != content:
                changed[path] = content
        gone = {f"{entry.location}/{name}" for name in removed} & self.blobs.keys()
        if not changed and not gone:
            return [], {}, remarks
        blobs = {path: blob for path, blob in self.blobs.items() if path not in gone}
        blobs |= {path: self._remote.store(content) for path, content in changed.items()}
        commit = self._remote.commit(self._remote.write_tree(blobs), self._tip, f"{message}\n")
        return [f"{commit}:{_INDEX_BRANCH}"], changed, remarks


def prepare(target: str, publication: Publication) -> Delivery:
    manifest, tag = publication.manifest, publication.version
    files = manifest.files_below(manifest.swift_package)
    _check_for_github(target, files, publication)
    remote = Remote(target, publication.scratch)
    index = _Index(remote, publication.scratch)
    blobs = remote.store_files({path: publication.folder / a.path for path, a in files.items()})
    tree = remote.write_tree(blobs)

    def find_breaks(old: Published) -> list[str]:
        tagged = _tags_of(remote, old.version)
        before = remote.blobs_in(remote.fetch(tagged[0])) if tagged else {}
        lost = _api_in(remote, before) - _api_in(remote, blobs)
        return [f"The {name} is gone." for name in sorted(lost)]

    remarks = history.check_succession(publication, remote.place, index.history, find_breaks)
    for name in (taken := _tags_of(remote, tag)):
        if remote.git("rev-parse", f"{remote.fetch(name)}^{{tree}}") != tree:
            raise overwrite_error(publication, remote.place, f"the tag {_short(name)}")
    # Apps may still have pinned a tag that was deleted.
    there = history.find(index.history, tag)
    if there and there.manifest and there.manifest.files_below(manifest.swift_package) != files:
        raise overwrite_error(publication, remote.place, f"the tag {tag}")

    records = {
        name: file.path.read_bytes()
        for name, file in publication.files.items()
        if name in history.RECORDS and f"{tag}/{name}" not in index.blobs
    }
    entry = history.as_published(publication, index.history, tag)
    updates, changed, kept = index.update(entry, records, (), f"List {publication.title}")
    pending: dict[str, int] = {}
    remarks, growth = remarks + kept, None
    if not taken:
        branch, parent = _branch_for(remote, tag)
        message = f"Release {publication.title}\n\n{_TRAILER}: {tag}\n"
        commit = remote.commit(tree, parent, message, manifest.release.date)
        if there and parent and remote.git("rev-parse", f"{parent}^{{tree}}") == tree:
            commit = parent  # A deleted tag comes back on the commit that apps have pinned.
        updates += [f"{commit}:{name}" for name in (branch, f"refs/tags/{tag}") if name]
        pending = {artifact.path: artifact.bytes for artifact in files.values()}
        if branch != remote.default_branch:
            instead = f"the branch {_short(branch)} and its tag" if branch else "its tag alone"
            remarks += (
                f"The branch {_short(remote.default_branch)} holds other work or a later version, "
                f"and stays as it is. The Swift package goes to {instead}.",
            )
        growth = estimate_growth(manifest, (e.manifest for e in index.history if e.manifest))
        remarks += (growth.warning,) if growth.warning else ()
    remote.push(updates, dry_run=True)
    place = f"{remote.place} (tag {tag})"

    def send(tell: Announce) -> None:
        if not taken:
            check_downloads(publication, tell)
        _push(remote, updates, place, tell)

    return Delivery(place, pending, send, remarks=remarks, growth=growth, pages=sizes(changed))


def prepare_withdrawal(target: str, retraction: Retraction) -> Delivery:
    remote, version = Remote(target, retraction.scratch), retraction.version
    index = _Index(remote, retraction.scratch)
    entry = retraction.apply(remote.place, index.history)
    removed, verb = ([], "Withdraw") if entry.withdrawal else ([WITHDRAWN], "Reinstate")
    updates, changed, remarks = index.update(entry, retraction.marker, removed, f"{verb} {version}")
    remarks += retraction.remarks(remote.place, index.history)
    tags = _tags_of(remote, version)
    doomed = tags if retraction.delete else []
    for name in doomed:
        if not _released_version(remote, remote.fetch(name)):
            raise DepthpackError(
                f"{remote.place} has a tag {_short(name)} on a commit that depthpack did not make, "
                "so it will not delete it. Withdraw without --delete, or delete that tag yourself."
            )
    updates += [f":{name}" for name in doomed]
    remote.push(updates, dry_run=True)
    if entry.withdrawal and tags and not doomed:
        remarks += (
            f"SwiftPM knows no withdrawals, and still resolves the tag {version} until a higher "
            "version suits an app.",
        )
    place = f"{remote.place} (branch {_short(_INDEX_BRANCH)})"
    return Delivery(
        place,
        {},
        lambda tell: _push(remote, updates, place, tell),
        remarks=remarks,
        deletions=tuple(doomed),
        pages=sizes(changed),
    )


def _push(remote: Remote, updates: Sequence[str], place: str, tell: Announce) -> None:
    if updates:
        tell(f"Pushing to {place}")
        # The index goes last, since a host may make the first branch it gets the default.
        remote.push(sorted(updates, key=lambda update: update.endswith(_INDEX_BRANCH)))


def _tags_of(remote: Remote, version: str) -> list[str]:
    """SwiftPM reads both spellings as this version."""
    names = (f"refs/tags/{version}", f"refs/tags/v{version}")
    return [name for name in names if name in remote.references]


def _api_in(remote: Remote, blobs: Mapping[str, str]) -> set[str]:
    """What the sources show of a version that has no manifest here."""
    sources = [remote.read(blob) for path, blob in blobs.items() if _API_FILE.fullmatch(path)]
    return {
        f"{kind} {name.decode(errors='replace')}"
        for kind, pattern in _SWIFT_API.items()
        for source in sources
        for name in pattern.findall(source)
    }


def _check_for_github(target: str, files: Mapping[str, Artifact], publication: Publication) -> None:
    address = _ADDRESS.fullmatch(target)
    if not address or address["host"].lower() not in github.known_hosts():
        return
    advice = (
        "Leave models out of `swift: bundled:` in the matrix, so that apps download them from "
        "`release.url`, and build again."
    )
    if large := [
        f"{path} ({byte_size(a.bytes)})" for path, a in files.items() if a.bytes > GITHUB_FILE_LIMIT
    ]:
        raise DepthpackError(
            f"GitHub takes no file over 100 MiB in git, and SwiftPM cannot be relied on to fetch "
            f"Git LFS. The Swift package has {first_few(large)}. {advice}"
        )
    total = sum({artifact.sha256: artifact.bytes for artifact in files.values()}.values())
    if total > GITHUB_PUSH_LIMIT:
        raise DepthpackError(
            f"GitHub takes no push over 2 GiB, and the Swift package has {byte_size(total)}. "
            f"{advice}"
        )
    name = address["path"].strip("/").removesuffix(".git")
    github.check_tag_is_free(name, publication)


def _branch_for(remote: Remote, version: str) -> tuple[str | None, str | None]:
    """The branch to move, and its present tip. Only a tip that depthpack made is built upon."""
    for branch in (remote.default_branch, _SPARE_BRANCH):
        if branch not in remote.references:
            return branch, None
        tip = remote.fetch(branch)
        if ours := _released_version(remote, tip):
            return (None, None) if supersedes(ours, version) else (branch, tip)
    return None, None


def _released_version(remote: Remote, commit: str) -> str | None:
    """None for a commit that depthpack did not make."""
    text = remote.git("cat-file", "commit", commit)
    found = re.search(rf"^{_TRAILER}: (\S+)$", text, re.MULTILINE)
    return found[1] if found else None


def _short(reference: str) -> str:
    return reference.split("/", 2)[-1]
