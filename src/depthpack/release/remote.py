"""Finds a release in a folder, at a URL or on the hub, and downloads the files that are wanted."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path, PurePosixPath
from urllib.parse import quote, urlsplit

from depthpack.errors import DepthpackError, UsageError
from depthpack.records import Artifact
from depthpack.release.manifest import MANIFEST, REPORT, Manifest, parse_manifest, read_manifest
from depthpack.release.versions import is_version, supersedes
from depthpack.release.withdrawal import WITHDRAWN, Withdrawal, read_withdrawal

LOCATION_HELP = "a release's folder, its URL, or OWNER/NAME[@VERSION] on the Hugging Face Hub"

_HUB = re.compile(r"(?P<scheme>hf:(//)?)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<version>\w[\w.+-]*))?")
_HUB_PAGE = re.compile(r"/(?P<repo>[^/]+/[^/]+)(/(tree|blob|resolve)/main(/(?P<version>[^/]+))?)?")
_INDEX = "versions.json"
_LARGEST_TEXT = 200_000_000
_TIMEOUT = 30
# Storage buckets answer 403 for a file that they lack.
_ABSENT = (403, 404, 410)


@dataclass(frozen=True)
class Server:
    url: str
    """Of a folder."""
    headers: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        """Without a password or a signed query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def download(self, path: str, target: Path, most: int = _LARGEST_TEXT) -> bool:
        """False if there is no such file. It stops reading just past `most` bytes."""
        import httpx2

        parts = urlsplit(self.url)
        url = parts._replace(path=f"{parts.path}/{quote(path)}").geturl()
        try:
            # The client drops the token when a redirect leads to another host.
            with httpx2.stream(
                "GET", url, headers=self.headers, follow_redirects=True, timeout=_TIMEOUT
            ) as response:
                if response.status_code in _ABSENT:
                    return False
                if not response.is_success:
                    raise DepthpackError(f"{self}/{path} answers with HTTP {response.status_code}.")
                # Some sites answer every unknown address with their front page.
                is_page = response.headers.get("content-type", "").startswith("text/html")
                if is_page and path.endswith(".json"):
                    return False
                with target.open("wb") as file:
                    for chunk in response.iter_bytes():
                        file.write(chunk)
                        if file.tell() > most:
                            break
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise DepthpackError(
                f"{self}/{path} could not be downloaded ({type(error).__name__}). "
                "Check the address and the network, and try again."
            ) from None
        return True

    def download_artifact(self, artifact: Artifact, folder: Path) -> None:
        """Publishing puts all files side by side, and a build keeps `archives/`."""
        name = PurePosixPath(artifact.path).name
        # A report that was cleaned of private photos can be longer than the manifest says.
        most = _LARGEST_TEXT if artifact.path == REPORT else artifact.bytes
        for path in dict.fromkeys((name, artifact.path)):
            if self.download(path, folder / name, most):
                return


@dataclass(frozen=True)
class Release:
    folder: Path
    """For a release on a server, a temporary folder with what has been downloaded."""
    manifest: Manifest
    withdrawal: Withdrawal | None
    server: Server | None


@contextlib.contextmanager
def open_release(location: str) -> Iterator[Release]:
    """Of a release on a server, it downloads the manifest and any notice of withdrawal."""
    path = Path(os.path.expanduser(location))
    if location and path.exists():
        folder = path if path.is_dir() else path.parent
        manifest = read_manifest(path) if path.is_dir() else parse_manifest(path)
        yield Release(folder, manifest, read_withdrawal(folder, manifest.release.version), None)
        return
    with tempfile.TemporaryDirectory(prefix="depthpack-download-") as scratch:
        folder = Path(scratch)
        server = _find_server(location, folder)
        if not server.download(MANIFEST, folder / MANIFEST):
            raise DepthpackError(
                f"{server} has no {MANIFEST}, or refuses to give it. Name one published version."
            )
        server.download(WITHDRAWN, folder / WITHDRAWN)
        try:
            manifest = read_manifest(folder)
            withdrawal = read_withdrawal(folder, manifest.release.version)
        except DepthpackError as error:
            raise DepthpackError(str(error).replace(scratch, str(server))) from None
        yield Release(folder, manifest, withdrawal, server)


def _find_server(location: str, scratch: Path) -> Server:
    if re.match(r"https?://", location, re.IGNORECASE):
        return _find_at_url(location, scratch)
    found = _HUB.fullmatch(location)
    # A mistyped name within a folder that is here must not go to the hub.
    if not found or (not found["scheme"] and Path(location).parent.exists()):
        raise UsageError(f"{location} does not exist. Name {LOCATION_HELP}.")
    try:
        return _find_on_hub(found["repo"], found["version"], scratch)
    except DepthpackError as error:
        local = "" if found["scheme"] else f"There is no local folder {location} either."
        raise UsageError(f"{error} {local}".strip()) from None


def _find_at_url(url: str, scratch: Path) -> Server:
    from huggingface_hub import constants

    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("That URL has no valid host.") from None
    path = parts.path.removesuffix(f"/{MANIFEST}").rstrip("/")
    if url.startswith(f"{constants.ENDPOINT}/") and (page := _HUB_PAGE.fullmatch(path)):
        # A mirror of the hub may serve plain folders too.
        with contextlib.suppress(DepthpackError):
            return _find_on_hub(page["repo"], page["version"], scratch)
    return Server(parts._replace(path=path).geturl())


def _find_on_hub(repo: str, version: str | None, scratch: Path) -> Server:
    from huggingface_hub import HfApi, constants, utils

    if constants.HF_HUB_OFFLINE:
        raise DepthpackError("HF_HUB_OFFLINE forbids asking the hub.")
    headers = utils.build_hf_headers()  # type: ignore[attr-defined]
    root = Server(f"{HfApi().endpoint}/{repo}/resolve/main", headers)
    return Server(f"{root.url}/{quote(version or _find_latest(repo, root, scratch))}", headers)


def _find_latest(repo: str, root: Server, scratch: Path) -> str:
    """By the index, which skips withdrawn versions. Older repositories have only folders."""
    import httpx2
    from huggingface_hub import HfApi

    with contextlib.suppress(DepthpackError, ValueError, TypeError, KeyError):
        if root.download(_INDEX, scratch / _INDEX):
            latest = json.loads((scratch / _INDEX).read_bytes())["latest"]
            if is_version(latest):
                return str(latest)
    try:
        versions = [entry.path for entry in HfApi().list_repo_tree(repo) if is_version(entry.path)]
    except (httpx2.HTTPError, OSError, ValueError) as error:
        raise DepthpackError(
            f"The hub gave no repository {repo} ({type(error).__name__}). For a private one, log "
            "in with `hf auth login` or set HF_TOKEN."
        ) from None
    if not versions:
        raise DepthpackError(f"{repo} on the hub holds no release of depthpack's.")
    return reduce(lambda latest, other: other if supersedes(other, latest) else latest, versions)
