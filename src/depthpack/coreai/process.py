"""Starts and talks to the worker process, and turns its death into an error."""

import contextlib
import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from depthpack.errors import DepthpackError

LIBRARY = "coreai-core"
LIBRARY_VERSION = "1.0.0b3"
_PROGRESS_SECONDS = 15.0
# Writing copies every weight twice. On Linux, one heap of huge pages spares it most page faults.
_MALLOC = ("hugetlb=1", "mmap_max=0", f"top_pad={2**25}", f"trim_threshold={2**32}")
_WRITER_DEFAULTS = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in _MALLOC)}


def require_library() -> None:
    """The library is a beta whose calls and bytes change, so only one version will do."""
    try:
        version = importlib.metadata.version(LIBRARY)
    except importlib.metadata.PackageNotFoundError:
        found = "which is not installed"
    else:
        if version == LIBRARY_VERSION:
            return
        found = f"but {version} is installed"
    raise DepthpackError(
        f"Core AI models need Apple's {LIBRARY} {LIBRARY_VERSION}, {found}. "
        "It runs on x86-64 Linux, and on Apple silicon from macOS 26. "
        "Install it: pip install 'depthpack[coreai]'"
    )


class Worker:
    def __init__(self, job: Literal["write", "run"], scratch: Path | None = None) -> None:
        """The library's temporary files, which are as large as the model, go below `scratch`."""
        require_library()
        folder = Path(tempfile.mkdtemp(prefix="depthpack-coreai-", dir=scratch)).resolve()
        self._log = folder / "log"
        their_requests, self._requests = Pipe(duplex=False)
        self._answers, their_answers = Pipe(duplex=False)
        pipes = (their_requests.fileno(), their_answers.fileno())
        defaults = _WRITER_DEFAULTS if job == "write" else {}
        with their_requests, their_answers, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "depthpack.coreai.worker_main", job, *map(str, pipes)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=pipes,
                env={**defaults, **os.environ, "TMPDIR": str(folder)},
            )
        self._finalizer = weakref.finalize(
            self, _stop, self._process, (self._requests, self._answers), folder
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: object, doing: str, on_wait: Callable[[], None] | None = None) -> Any:
        """Calls `on_wait` now and then until the answer comes.

        Any failure ends the process, so that a late answer never meets the next request.
        """
        try:
            answer = self._exchange(request, doing, on_wait)
            if isinstance(answer, Exception):
                raise answer
        except BaseException:
            self.close()
            raise
        return answer

    def close(self) -> None:
        self._finalizer()

    def _exchange(self, request: object, doing: str, on_wait: Callable[[], None] | None) -> Any:
        # A process that has ended shows when its answer is read.
        with contextlib.suppress(BrokenPipeError):
            self._requests.send(request)
        while on_wait and not self._answers.poll(_PROGRESS_SECONDS):
            on_wait()
        try:
            return self._answers.recv()
        except (EOFError, OSError):
            status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        log = self._log.read_text(errors="replace").strip()[-2000:]
        raise DepthpackError(f"Core AI failed while {doing} ({cause}).\n{log}".strip())


def _stop(process: "subprocess.Popen[bytes]", pipes: tuple[Connection, ...], folder: Path) -> None:
    process.kill()
    process.wait()
    for pipe in pipes:
        pipe.close()
    shutil.rmtree(folder, ignore_errors=True)
