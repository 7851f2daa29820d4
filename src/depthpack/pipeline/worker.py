"""Runs jobs in one process each: memory goes back to the system, and a crash names its job."""

import contextlib
import gc
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from depthpack.errors import DepthpackError, explain_os_error
from depthpack.pipeline.events import Event, Listener, Notice
from depthpack.pipeline.job import Job, package_key
from depthpack.pipeline.stages import StageRunner

VERIFICATION_FAILED = "Verification failed"
_OUT_OF_MEMORY = "Try fewer --jobs, a smaller size, or a machine with more memory."
# One thread per operation fixes the order of every sum, so figures repeat on any number of cores.
_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Otherwise glibc gives each large result back to the system, and faults the next one in again.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
_COMMAND = (sys.executable, "-P", "-c", "from depthpack.pipeline.worker import main; main()")


@dataclass(frozen=True)
class Result:
    job: Job
    error: str | None
    seconds: float


_Inbox = queue.SimpleQueue[Event | Result]


def run_jobs(
    jobs: Sequence[Job], workers: int, memory: float, listener: Listener
) -> Generator[Result, None, None]:
    """Yields results as they come. Closing the iterator stops the jobs that still run.

    A job starts only while the running ones' estimates leave it room in `memory`.
    """
    waiting = list(jobs)
    running: dict[str, tuple[Job, subprocess.Popen[bytes]]] = {}
    inbox = _Inbox()
    try:
        while waiting or running:
            for job in list(waiting):
                room = memory - sum(other.memory for other, _ in running.values())
                if not running or (len(running) < workers and job.memory <= room):
                    waiting.remove(job)
                    running[job.key] = job, _start(job, inbox)
            message = inbox.get()
            if isinstance(message, Result):
                _stop(running.pop(message.job.key)[1])
                yield message
            else:
                listener(message)
    finally:
        for _, process in running.values():
            _stop(process)


def _start(job: Job, inbox: _Inbox) -> subprocess.Popen[bytes]:
    process = _launch(os.environ | _SINGLE_THREADED | _REUSE_MEMORY)
    threading.Thread(target=_follow, args=(job, process, inbox), daemon=True).start()
    return process


def _launch(environment: dict[str, str]) -> subprocess.Popen[bytes]:
    # In a session of its own, Ctrl-C reaches only the parent, which then stops the whole group.
    return subprocess.Popen(
        _COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        start_new_session=True,
    )


def _follow(job: Job, process: subprocess.Popen[bytes], inbox: _Inbox) -> None:
    start = time.monotonic()
    requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
    try:
        with replies:
            pickle.dump(job, requests)
            requests.flush()
            while isinstance(message := pickle.load(replies), Event):
                inbox.put(message)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        message = _explain_end(process.wait())
    inbox.put(Result(job, message, time.monotonic() - start))


def _explain_end(status: int) -> str:
    if status == -signal.SIGKILL:
        return f"Its worker was killed, most likely for lack of memory. {_OUT_OF_MEMORY}"
    cause = signal.strsignal(-status) if status < 0 else f"status {status}"
    return f"Its worker ended unexpectedly ({cause}). Please report this with the output above."


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with contextlib.suppress(OSError):
        cast(IO[bytes], process.stdin).close()


def main() -> None:
    """The worker. It reads a job, and writes events and then its error or None."""
    # Importing torch would start full collections again and again, and they find nothing to free.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    messages = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(message: object) -> None:
        messages.write(pickle.dumps(message))

    job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()

    from depthpack.verify.comparison import VerificationError

    try:
        _build(job, send)
        send(None)
    except VerificationError as error:
        send(f"{VERIFICATION_FAILED}: {error}.")
    except DepthpackError as error:
        send(str(error))
    except OSError as error:
        send(explain_os_error(error))
    except (MemoryError, RuntimeError) as error:
        # torch reports a refused allocation, and Python a refused thread, as a RuntimeError.
        if isinstance(error, RuntimeError) and not re.search("alloc|new thread", str(error)):
            raise
        send(f"It ran out of memory. {_OUT_OF_MEMORY}")
    # Everything is on disk, and unloading torch would take another half second.
    os._exit(0)


def _build(job: Job, listener: Listener) -> None:
    from depthpack.pipeline.package_build import build_package

    def make(folder: Path) -> object:
        runner = StageRunner(job.cache, listener, job.plan.id, job.threads)
        records = build_package(job, folder, runner)
        if package_key(job.plan, job.inputs.origins, job.toolchain, job.cache) != job.key:
            raise DepthpackError(
                "A photo, the licence or depthpack itself changed during the build. Build again."
            )
        return records

    try:
        job.cache.get(job.key, make)
    except Exception:
        # Damaged bytes can cause any error, and it would say nothing about the model.
        if not job.cache.discard_damage():
            raise
        listener(Notice(f"{job.plan.id}: files in the cache were damaged, and are made again."))
        job.cache.get(job.key, make)


def _end_with_parent() -> None:
    """The parent holds our standard input open, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)
