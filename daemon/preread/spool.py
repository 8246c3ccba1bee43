"""The files that the gateway and its workers share. What is written here survives a power cut."""

import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600


@dataclass(frozen=True)
class Spool:
    root: Path

    @classmethod
    def under(cls, data_dir: Path) -> "Spool":
        return cls(data_dir / "spool")

    @property
    def mounted(self) -> bool:
        return self._partial.is_dir()

    def prepare(self) -> None:
        """Make the folders, and drop what a crash left half written."""
        self.make_folder(self._partial)
        for fragment in self._partial.iterdir():
            fragment.unlink(missing_ok=True)

    def path(self, relative: str) -> Path:
        if Path(relative).is_absolute() or ".." in Path(relative).parts:
            raise ValueError("the path leaves the spool")
        return self.root / relative

    def store(self, digest: str, chunks: Iterable[bytes | memoryview]) -> str:
        """Keep a received object under its digest, so that no header value becomes a path."""
        relative = f"received/{digest[:2]}/{digest}.dcm"
        self.make_folder(self.path(relative).parent)
        self.write(relative, chunks)
        return relative

    def write(self, relative: str, chunks: Iterable[bytes | memoryview]) -> None:
        """All of the file appears, or none of it."""
        partial, path = self._partial / secrets.token_hex(16), self.path(relative)
        try:
            with os.fdopen(
                os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE_FILE), "wb"
            ) as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        _sync(path.parent)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self.make_folder(folder.parent)
            folder.mkdir(_PRIVATE_FOLDER, exist_ok=True)
            _sync(folder.parent)

    @property
    def _partial(self) -> Path:
        return self.root / "partial"


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
