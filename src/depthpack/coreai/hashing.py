"""Hashes a file while another process is still appending to it."""

import contextlib
import hashlib
import os
import threading
from pathlib import Path

_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.005


class GrowingFileHash:
    """Stays at least one chunk behind the file's end, which may still be edited."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._digest, self._hashed_bytes = hashlib.sha256(), 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def finish(self, unchanged_bytes: int) -> bytes:
        """The SHA-256 of the finished file, of which the first `unchanged_bytes` had no edit."""
        self.close()
        if self._hashed_bytes > unchanged_bytes:
            self._digest, self._hashed_bytes = hashlib.sha256(), 0
        with self._path.open("rb") as file:
            file.seek(self._hashed_bytes)
            return hashlib.file_digest(file, lambda: self._digest).digest()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _follow(self) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            # The file may not exist yet. Any lasting error is raised by `finish`.
            with contextlib.suppress(OSError), self._path.open("rb") as file:
                file.seek(self._hashed_bytes)
                last = os.fstat(file.fileno()).st_size - 2 * _CHUNK_BYTES
                for _ in range(self._hashed_bytes, last, _CHUNK_BYTES):
                    chunk = file.read(_CHUNK_BYTES)
                    self._digest.update(chunk)
                    self._hashed_bytes += len(chunk)
