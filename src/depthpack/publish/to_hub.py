"""A model repository on the Hugging Face Hub: a folder for each version, an index and a card.

huggingface_hub is slow to import, so each function imports what it needs. It retries uploads by
itself, waits out rate limits, and skips content that the hub already has.
"""

import contextlib
import hashlib
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from depthpack.digests import File
from depthpack.errors import DepthpackError, UsageError
from depthpack.publish import history
from depthpack.publish.delivery import Announce, Delivery, Publication, compare, sizes
from depthpack.publish.descriptions import model_card, outdated_pages, pages
from depthpack.publish.history import History, Published
from depthpack.publish.redaction import redact
from depthpack.publish.retraction import Retraction
from depthpack.release.manifest import MANIFEST
from depthpack.release.versions import is_version

if TYPE_CHECKING:
    from huggingface_hub import HfApi, RepoFile

FILES_PER_COMMIT = 50
"""The hub advises under 100, or a commit may time out."""

_CARD = "README.md"
_LOG_IN = "Log in with `hf auth login` or set HF_TOKEN, with a token that may write there."


@dataclass(frozen=True)
class _Snapshot:
    """The repository at its latest commit."""

    api: "HfApi"
    repo: str
    tip: str | None
    """None if the repository is yet to be created."""
    private: bool
    files: Mapping[str, "RepoFile"]
    scratch: Path

    @property
    def place(self) -> str:
        return f"{redact(self.api.endpoint)}/{self.repo}"

    def files_of(self, version: str) -> dict[str, "RepoFile"]:
        prefix = f"{version}/"
        return {p.removeprefix(prefix): f for p, f in self.files.items() if p.startswith(prefix)}

    def download(self, path: str) -> Path:
        cache = self.scratch / "hub"
        return Path(self.api.hf_hub_download(self.repo, path, revision=self.tip, cache_dir=cache))

    def read(self, path: str) -> bytes | None:
        return self.download(path).read_bytes() if path in self.files else None

    def read_history(self) -> History:
        found = []
        for version, _, name in (path.partition("/") for path in self.files):
            if name == MANIFEST and is_version(version):
                paths = (f"{version}/{record}" for record in history.RECORDS)
                # The client keeps the repository's layout, so these land side by side.
                copies = [self.download(path) for path in paths if path in self.files]
                found.append(history.read_published(copies[0].parent, version, version))
        return history.in_order(found)

    def outdated_pages(
        self, entry: Published, found: History
    ) -> tuple[dict[str, bytes], tuple[str, ...]]:
        after = history.put(found, entry)
        card = model_card(after, f"{self.place}/resolve/main")
        wanted = pages(entry, after) | ({_CARD: card} if card else {})
        return outdated_pages(wanted, self.place, self.read)


def prepare(target: str, publication: Publication) -> Delivery:
    version = publication.version
    with _explain_errors(target):
        hub = _look(target, publication.scratch)
        api, place = hub.api, hub.place
        private = hub.private if hub.tip else publication.private
        if publication.private and not private:
            raise DepthpackError(
                f"{place} is public, and --private does not change an existing repository. Make "
                "it private in its settings, or name another."
            )
        found, present = hub.read_history(), hub.files_of(version)
        remarks = history.check_succession(publication, place, found)
        missing, kept = compare(
            publication,
            f"{place}/tree/main/{version}",
            present,
            lambda name, file: _is_same(present[name], file),
            history.find_manifest(found, version),
        )
        entry = history.as_published(publication, found, version)
        changed_pages, kept_pages = hub.outdated_pages(entry, found)
    uploads = {f"{version}/{name}": file for name, file in missing.items()} | changed_pages
    remarks += kept + kept_pages
    if private:
        remarks += (f"{place} is private, so apps must send a token to download from it.",)
    elif not hub.tip:
        remarks += (
            f"{place} does not exist yet. Publishing creates it, as a public repository that "
            "anyone can download from. For a private one, add --private.",
        )

    def send(tell: Announce) -> None:
        with _explain_errors(target):
            if not hub.tip:
                tell(f"Creating the {'private' if private else 'public'} repository {place}")
                api.create_repo(target, private=private)
            _commit(hub, uploads, (), f"Release {publication.title}", tell)

    # Scripts written for depthpack 0.1 find the card among the files.
    index = {path: len(page) for path, page in changed_pages.items() if path != _CARD}
    pending = {path: size for path, size in sizes(uploads).items() if path not in index}
    url = f"{place}/resolve/main/{version}"
    return Delivery(place, pending, send, url, remarks, private=private, pages=index)


def prepare_withdrawal(target: str, retraction: Retraction) -> Delivery:
    version = retraction.version
    with _explain_errors(target):
        hub = _look(target, retraction.scratch)
        found = hub.read_history()
        entry = retraction.apply(hub.place, found)
        changed_pages, remarks = hub.outdated_pages(entry, found)
        remarks += retraction.remarks(hub.place, found)
        marker = {f"{version}/{name}": content for name, content in retraction.marker.items()}
        marker = {path: new for path, new in marker.items() if hub.read(path) != new}
    deletions = [f"{version}/{n}" for n in retraction.deletions(entry, hub.files_of(version))]
    if retraction.delete:
        remarks += (f"The history of {hub.place} keeps deleted files, until you squash it.",)

    def send(tell: Announce) -> None:
        verb = "Withdraw" if retraction.withdrawal else "Reinstate"
        with _explain_errors(target):
            _commit(hub, marker | changed_pages, deletions, f"{verb} {version}", tell)

    return Delivery(
        hub.place,
        sizes(marker),
        send,
        remarks=remarks,
        deletions=tuple(deletions),
        pages=sizes(changed_pages),
    )


def _look(repo: str, scratch: Path) -> _Snapshot:
    """Raises unless the token may write there."""
    from huggingface_hub import HfApi, errors, utils

    if repo.count("/") != 1 or ":" in repo:
        raise UsageError("--hub takes a repository as OWNER/NAME.")
    api = HfApi()
    utils.validate_repo_id(repo)  # type: ignore[attr-defined]
    account = api.whoami()
    try:
        about = api.model_info(repo)
    except errors.RepositoryNotFoundError:
        owner = repo.partition("/")[0]
        writers = [org["name"] for org in account.get("orgs", []) if org.get("roleInOrg") != "read"]
        role = account.get("auth", {}).get("accessToken", {}).get("role")
        if role == "read" or owner.lower() not in map(str.lower, [account["name"], *writers]):
            raise DepthpackError(
                f"The hub has no repository {repo}, and this token of {account['name']}'s cannot "
                f"create one for {owner}. {_LOG_IN}"
            ) from None
        return _Snapshot(api, repo, None, False, {}, scratch)
    api.auth_check(repo, write=True)
    files = _files(api, repo, about.sha)
    return _Snapshot(api, repo, about.sha, bool(about.private), files, scratch)


def _files(api: "HfApi", repo: str, commit: str | None) -> dict[str, "RepoFile"]:
    from huggingface_hub import RepoFile

    entries = api.list_repo_tree(repo, recursive=True, revision=commit)
    return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}


def _is_same(remote: "RepoFile", file: File) -> bool:
    if remote.size != file.bytes:
        return False
    if remote.lfs:
        return remote.lfs.sha256 == file.sha256
    # A small file lies in git itself, and is known only by git's hash.
    blob = b"blob %d\0" % file.bytes + file.path.read_bytes()
    return remote.blob_id == hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _commit(
    hub: _Snapshot,
    uploads: Mapping[str, File | bytes],
    deletions: Sequence[str],
    message: str,
    tell: Announce,
) -> None:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    api, repo, tip = hub.api, hub.repo, hub.tip
    waiting = iter([*uploads, *deletions])
    while batch := list(itertools.islice(waiting, FILES_PER_COMMIT)):
        operations: list[CommitOperationAdd | CommitOperationDelete] = []
        for path in batch:
            if (content := uploads.get(path)) is None:
                tell(f"Deleting {path} from {repo}")
                operations.append(CommitOperationDelete(path))
                continue
            tell(f"Uploading {path} to {repo}")
            added = CommitOperationAdd(path, content.path if isinstance(content, File) else content)
            api.preupload_lfs_files(repo, [added], free_memory=False)
            operations.append(added)
        # With the parent named, the hub refuses if someone else has published meanwhile.
        tip = api.create_commit(repo, operations, commit_message=message, parent_commit=tip).oid

    # The client drops, with no error, what the repository's .gitignore matches.
    arrived = _files(api, repo, None)
    for path, sent in uploads.items():
        if path not in arrived or (isinstance(sent, File) and not _is_same(arrived[path], sent)):
            raise DepthpackError(f"{path} did not reach {hub.place}. Does its .gitignore match it?")


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


@contextlib.contextmanager
def _explain_errors(repo: str) -> Iterator[None]:
    import httpx2
    from huggingface_hub import errors

    # When it retries, the client logs the signed address of the upload.
    logging.getLogger("huggingface_hub.utils._http").addFilter(_redact_record)
    try:
        yield
    except errors.HFValidationError:
        raise UsageError("--hub takes a repository as OWNER/NAME.") from None
    except errors.LocalTokenNotFoundError:
        raise DepthpackError(f"There is no token for {repo} on the hub. {_LOG_IN}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, RuntimeError, ValueError) as error:
        # A failed upload comes wrapped in an error that names only the file.
        cause = error.__cause__ if isinstance(error, RuntimeError) and error.__cause__ else error
        said, advice = str(cause), ""
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            said = f"HTTP {status}, {cause.server_message or cause.response.reason_phrase}"
            advice = _LOG_IN if status in (401, 403) else ""
        raise DepthpackError(
            redact(f"The hub, {repo}: {said.rstrip('.')}. {advice}").strip()
        ) from None
