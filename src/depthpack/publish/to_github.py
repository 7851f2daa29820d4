"""A GitHub release, through `gh`. It stays a draft until it has every file.

The repository's list of releases is the index of versions, and a release's notes are its page.

`gh api` is used rather than `gh release`, which takes `#` and `*` in a path for syntax, and can
only get past a half-uploaded asset with a flag that would replace finished ones too.
"""

import contextlib
import hashlib
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from depthpack.digests import Digests, File
from depthpack.errors import DepthpackError, UsageError
from depthpack.files import write_file
from depthpack.publish import history, programs
from depthpack.publish.delivery import (
    Announce,
    Delivery,
    Publication,
    compare,
    overwrite_error,
    sizes,
)
from depthpack.publish.descriptions import release_notes
from depthpack.publish.history import History, Published
from depthpack.publish.retraction import Retraction
from depthpack.release.evidence import EVIDENCE
from depthpack.release.manifest import MANIFEST
from depthpack.release.versions import is_prerelease, is_version
from depthpack.release.withdrawal import WITHDRAWN, withdrawal_bytes
from depthpack.text import first_few

ASSET_LIMIT = 2 << 30
MOST_ASSETS = 1000
PAUSES = (2, 10, 30)
"""The seconds before each further try of an upload."""

_TARGET = re.compile(r"(?:(\w[\w.-]*)/)?(\w[\w-]*/(?!\.+$)[\w.-]+)", re.ASCII)
# GitHub renames an asset with any other character, and its URL would then not answer.
_KEPT_NAME = re.compile(r"\w[\w.-]*\w", re.ASCII)
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
_NOISY = ("GH_DEBUG", "DEBUG", "GH_FORCE_TTY", "CLICOLOR_FORCE")
_ADVICE = {
    401: "Log in with `gh auth login`, or set GH_TOKEN.",
    403: "The token needs write access to the repository's contents, or has met a rate limit.",
    404: "Check the name, and that the token may see and write to the repository.",
    409: "A release needs a commit to tag. Give the repository a first one, such as a README.",
}
_BEGIN = "<!-- depthpack keeps the text from here to its next comment current. -->"
_END = "<!-- End of depthpack's text. -->"
# An immutable release takes no further asset, so its notes carry the withdrawal too.
_WITHDRAWAL_IN_NOTES = re.compile(r"<!-- depthpack withdrawal: (\S+) -->")
_WITHDRAWN_TITLE = " (withdrawn)"

_Json = dict[str, Any]


class _RequestError(DepthpackError):
    def __init__(self, repository: str, said: str) -> None:
        found = re.search(r"HTTP (\d{3})", said)
        self.status = int(found[1]) if found else None
        super().__init__(
            f"GitHub, {repository}: {said} {_ADVICE.get(self.status or 0, '')}".strip()
        )


@dataclass(frozen=True)
class _Repository:
    host: str | None
    name: str

    def request(self, path: str, *options: str, feed: bytes = b"") -> bytes:
        address = path if "://" in path else f"repos/{self.name}{path}"
        host = ["--hostname", self.host] if self.host else []
        command = ["gh", "api", address, *options, *host]
        try:
            return programs.run(command, feed, {**dict.fromkeys(_NOISY), **_QUIET})
        except programs.ProgramError as error:
            raise _RequestError(self.name, str(error)) from None

    def call(self, method: str, path: str, **fields: object) -> Any:
        options = ["--method", method, *(["--input", "-"] if fields else [])]
        return self._parse(self.request(path, *options, feed=json.dumps(fields).encode()) or b"{}")

    def listing(self, path: str) -> list[_Json]:
        lines = self.request(f"{path}?per_page=100", "--paginate", "--jq", ".[]").splitlines()
        return [self._parse(line) for line in lines]

    def assets(self, release: _Json) -> dict[str, _Json]:
        return {asset["name"]: asset for asset in self.listing(f"/releases/{release['id']}/assets")}

    def upload(self, release: _Json, name: str, file: File) -> _Json:
        """The asset, described as a listing would describe it."""
        address = f"{release['upload_url'].partition('{')[0]}?name={name}"
        options = ["--method", "POST", "--header", "Content-Type: application/octet-stream"]
        asset = self._parse(self.request(address, *options, "--input", str(file.path.absolute())))
        if not isinstance(asset, dict) or asset.get("name") != name:
            raise _RequestError(self.name, f"it did not confirm the upload of {name}.")
        return asset

    def download(self, asset: _Json) -> bytes:
        accept = "Accept: application/octet-stream"
        return self.request(f"/releases/assets/{asset['id']}", "--header", accept)

    def _parse(self, answer: bytes) -> Any:
        try:
            return json.loads(answer)
        except ValueError:
            raise _RequestError(self.name, "something else answered, such as a proxy.") from None


def known_hosts() -> set[str]:
    return {"github.com", "ssh.github.com", os.environ.get("GH_HOST", "github.com").lower()}


def check_tag_is_free(name: str, publication: Publication) -> None:
    """For a repository that is to hold the Swift package as well as the archives."""
    if is_version(tag := _tag(name, publication)):
        raise DepthpackError(
            f"`release.url` names the release {tag} of {name}. GitHub makes that tag before the "
            "Swift package is there, and SwiftPM would take it for the package. End `release.url` "
            "with /releases/download/models-{version} and build again."
        )


def prepare(target: str, publication: Publication) -> Delivery:
    repository = _open(target)
    _check_limits(publication)
    tag = _tag(repository.name, publication)
    about = _check_rights(repository, tag)
    place = f"{about['html_url']}/releases/tag/{tag}"

    # Asking by tag would not find a draft.
    every = repository.listing("/releases")
    releases = [release for release in every if release["tag_name"] == tag]
    found = min(releases, key=lambda release: (release["draft"], release["id"]), default=None)
    assets = repository.assets(found) if found else {}
    held = _own_history(_read_history(repository, every, publication.scratch), publication, tag)
    succession = history.check_succession(publication, about["html_url"], held)
    pending, remarks = compare(
        publication,
        place,
        [name for name, asset in assets.items() if asset["state"] == "uploaded"],
        lambda name, file: _is_same(repository, assets[name], file),
        history.find_manifest(held, publication.version),
    )
    entry = history.as_published(publication, held, tag)
    if found and found.get("immutable") and pending:
        if pending.keys() != {EVIDENCE}:
            raise DepthpackError(f"{place} is immutable and lacks files. Raise `version:`.")
        pending, remarks = {}, (f"{place} is immutable, so it gets no {EVIDENCE}.",)
    remarks += succession
    notes = _notes(entry, history.put(held, entry), found)
    if about["private"]:
        remarks += (f"{repository.name} is private, so apps cannot download from it.",)

    def send(tell: Announce) -> None:
        release = found or repository.call(
            *("POST", "/releases"),
            tag_name=tag,
            name=publication.title,
            body=notes,
            draft=True,
            prerelease=is_prerelease(publication.version),
        )
        for name, file in pending.items():
            tell(f"Uploading {name} to {place}")
            _upload(repository, release, name, file, assets.get(name))
        if release["draft"]:
            tell(f"Publishing {place}")
            # "legacy" lets GitHub choose the latest release by date and version.
            changes = {"tag_name": tag, "body": notes, "draft": False, "make_latest": "legacy"}
            repository.call("PATCH", f"/releases/{release['id']}", **changes)
        elif notes != release["body"] and _BEGIN in (release["body"] or ""):
            tell(f"Updating the notes of {place}")
            repository.call("PATCH", f"/releases/{release['id']}", body=notes)

    url = f"{about['html_url']}/releases/download/{tag}"
    return Delivery(place, sizes(pending), send, url, remarks)


def prepare_withdrawal(target: str, retraction: Retraction) -> Delivery:
    repository = _open(target)
    about = _check_rights(repository, f"models-{retraction.version}")
    every = repository.listing("/releases")
    held = _read_history(repository, every, retraction.scratch)
    if len(tags := [e.location for e in held if e.version == retraction.version]) > 1:
        raise DepthpackError(
            f"{repository.name} has version {retraction.version} in several releases: "
            f"{first_few(tags)}. depthpack cannot tell which to withdraw; upload a {WITHDRAWN} "
            "to that one yourself."
        )
    entry = retraction.apply(about["html_url"], held)
    release = next(r for r in every if r["tag_name"] == entry.location and not r["draft"])
    place = f"{about['html_url']}/releases/tag/{entry.location}"
    assets = repository.assets(release)
    deletions = retraction.deletions(entry, assets)
    marker = {}
    for name, content in retraction.marker.items():
        write_file(retraction.scratch / name, content)
        file, old = Digests().file(retraction.scratch / name), assets.get(name)
        if not (old and old["state"] == "uploaded" and _is_same(repository, old, file)):
            marker[name] = file
    remarks: tuple[str, ...] = ()
    if release.get("immutable"):
        if deletions:
            raise DepthpackError(f"{place} is immutable, so {first_few(deletions)} cannot go.")
        marker = {}
        remarks = (
            f"{place} is immutable, so only its title and notes change. Apps, `verify` and "
            "`diff` cannot see a withdrawal there.",
        )
    remarks += retraction.remarks(about["html_url"], held)
    title = (release["name"] or entry.location).removesuffix(_WITHDRAWN_TITLE)
    wording = {
        "name": title + _WITHDRAWN_TITLE * bool(entry.withdrawal),
        "body": _notes(entry, history.put(held, entry), release),
    }

    def send(tell: Announce) -> None:
        for name, file in marker.items():
            tell(f"Uploading {name} to {place}")
            if name in assets:
                repository.call("DELETE", f"/releases/assets/{assets[name]['id']}")
            _upload(repository, release, name, file, None)
        if any(release[key] != value for key, value in wording.items()):
            tell(f"Updating the notes of {place}")
            repository.call("PATCH", f"/releases/{release['id']}", **wording)
        for name in deletions:
            tell(f"Deleting {name} from {place}")
            repository.call("DELETE", f"/releases/assets/{assets[name]['id']}")

    return Delivery(place, sizes(marker), send, remarks=remarks, deletions=tuple(deletions))


def _open(target: str) -> _Repository:
    if not (named := _TARGET.fullmatch(target)):
        raise UsageError("--github takes a repository as OWNER/NAME or HOST/OWNER/NAME.")
    programs.require("gh", "Install GitHub's CLI, from https://cli.github.com.")
    return _Repository(named[1], named[2])


def _read_history(repository: _Repository, releases: list[_Json], scratch: Path) -> History:
    """The public releases that depthpack made. The repository may have others."""
    found = []
    for release in releases:
        assets = {a["name"]: a for a in release["assets"] if a["state"] == "uploaded"}
        has_package = any(name.endswith(".swift.zip") for name in assets)
        is_ours = has_package or WITHDRAWN in assets or _BEGIN in (release["body"] or "")
        if release["draft"] or MANIFEST not in assets or not is_ours:
            continue
        folder = scratch / "github" / str(release["id"])
        if noted := _WITHDRAWAL_IN_NOTES.search(release["body"] or ""):
            write_file(folder / WITHDRAWN, unquote_to_bytes(noted[1]))
        for name in assets.keys() & history.RECORDS:
            write_file(folder / name, repository.download(assets[name]))
        version = re.sub(r"^\D*", "", release["tag_name"])
        with contextlib.suppress(ValueError, KeyError, TypeError):
            version = str(json.loads((folder / MANIFEST).read_bytes())["release"]["version"])
        found.append(history.read_published(folder, version, release["tag_name"]))
    return history.in_order(found)


def _own_history(found: History, publication: Publication, tag: str) -> History:
    """Leaves out other packages, which have both another name and another kind of tag."""
    name, prefix = publication.manifest.release.name, tag.replace(publication.version, "")
    own = [
        entry
        for entry in found
        if entry.location.replace(entry.version, "") == prefix
        or entry.location == tag
        or (entry.manifest and entry.manifest.release.name == name)
    ]
    if (there := history.find(own, publication.version)) and there.location != tag:
        raise overwrite_error(publication, f"The release {there.location}", "this version")
    return own


def _notes(entry: Published, held: History, release: _Json | None) -> str:
    """What someone else wrote around depthpack's text stays."""
    notes = release_notes(entry, held)
    if entry.withdrawal:
        encoded = quote(withdrawal_bytes(entry.withdrawal), safe="").replace("-", "%2D")
        notes += f"\n<!-- depthpack withdrawal: {encoded} -->\n"
    old = (release and release["body"]) or ""
    before, begin, rest = old.partition(_BEGIN)
    if not begin:
        before, rest = "", f"{_END}\n\n{old}" if old else ""
    return f"{before}{_BEGIN}\n\n{notes}\n{_END}{rest.partition(_END)[2]}"


def _tag(name: str, publication: Publication) -> str:
    """The one that `release.url` names, or else one that SwiftPM takes for no version."""
    pattern = rf"/{re.escape(name)}/releases/download/([\w.+-]+)$"
    named = re.search(pattern, publication.manifest.release.url or "", re.IGNORECASE)
    return named[1] if named else f"models-{publication.version}"


def _check_limits(publication: Publication) -> None:
    files = publication.files
    if large := [name for name, file in files.items() if file.bytes >= ASSET_LIMIT]:
        raise DepthpackError(
            f"A GitHub release takes only files under 2 GiB, unlike {first_few(large)}. Bundle "
            "fewer models in the Swift package, or publish with --hub or --folder."
        )
    if len(files) > MOST_ASSETS:
        raise DepthpackError(
            f"A GitHub release takes {MOST_ASSETS} files, and this one has {len(files)}. "
            "Use `combine_sizes`, or publish with --hub or --folder."
        )
    if renamed := [name for name in files if not _KEPT_NAME.fullmatch(name)]:
        raise DepthpackError(
            f"GitHub would rename {first_few(renamed)}. Use ASCII names in the matrix."
        )


def _check_rights(repository: _Repository, tag: str) -> _Json:
    about: _Json = repository.call("GET", "")
    if about.get("archived"):
        raise DepthpackError(f"{repository.name} is archived on GitHub, so it takes no release.")
    repository.call("GET", "/commits?per_page=1")
    # `permissions` describes a user, not a token, and is all false in GitHub Actions. This
    # request needs the same right as a release, and saves nothing.
    repository.call("POST", "/releases/generate-notes", tag_name=tag)
    return about


def _is_same(repository: _Repository, asset: _Json, file: File) -> bool:
    if asset["size"] != file.bytes:
        return False
    if digest := asset.get("digest"):
        return bool(digest == f"sha256:{file.sha256}")
    # Older assets and older Enterprise servers have no digest.
    return hashlib.sha256(repository.download(asset)).hexdigest() == file.sha256


def _upload(
    repository: _Repository, release: _Json, name: str, file: File, remains: _Json | None
) -> None:
    for pause in (*PAUSES, None):
        # A failed upload can leave an empty asset, which blocks its name.
        if remains and remains["state"] != "uploaded":
            repository.call("DELETE", f"/releases/assets/{remains['id']}")
        try:
            remains = repository.upload(release, name, file)
        except _RequestError as error:
            if pause is None or (error.status and error.status < 500 and error.status != 429):
                raise
            time.sleep(pause)
            # The file may have arrived although its answer did not.
            remains = repository.assets(release).get(name)
        if remains and remains["state"] == "uploaded":
            if _is_same(repository, remains, file):
                return
            break
    raise DepthpackError(
        f"{name} did not reach {repository.name} intact. Delete it from the draft release."
    )
