"""The files that the gateway and its workers share. What is written here survives a power cut."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

RECEIVED, JOBS = "received", "jobs"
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

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def prepare(self) -> None:
        """Make the folders, and drop what a crash left half written."""
        self.make_folder(self._partial)
        # It may have been made by hand, as a mount point is.
        self.root.chmod(_PRIVATE_FOLDER)
        for fragment in self._partial.iterdir():
            fragment.unlink(missing_ok=True)

    def path(self, relative: str) -> Path:
        if Path(relative).is_absolute() or ".." in Path(relative).parts:
            raise ValueError("the path leaves the spool")
        return self.root / relative

    def draft(self, folder: Path | None = None) -> "Draft":
        """Its name is random, so that no header value becomes a path."""
        path = (folder or self._partial) / secrets.token_hex(16)
        return Draft(path, os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, _PRIVATE_FILE), "r+b"))

    def store(self, draft: "Draft", association: int) -> str:
        """Keep a received object. Its name says which association brought it, should the ledger miss that."""
        relative = f"{_received_by(association)}{draft.path.name}.dcm"
        self.make_folder(self.path(relative).parent)
        draft.keep_as(self.path(relative))
        return relative

    def received_in(self, association: int) -> set[str]:
        return {
            str(path.relative_to(self.root)) for path in self.root.glob(f"{_received_by(association)}*.dcm")
        }

    def write(self, relative: str, content: bytes) -> None:
        """All of the file appears, or none of it."""
        # Not among the received fragments, which a gateway clears when it starts.
        draft = self.draft(self.path(relative).parent)
        try:
            draft.file.write(content)
            draft.keep_as(self.path(relative))
        finally:
            draft.discard()

    def remove(self, relative: str) -> None:
        _remove(self.path(relative))

    def entries(self, older_than: float) -> Iterator[str]:
        """Received files and the folders of attempts."""
        for top in (RECEIVED, JOBS):
            for path in self.root.glob(f"{top}/*/*"):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < older_than:
                        yield str(path.relative_to(self.root))

    def set_aside(self, relative: str) -> None:
        self.make_folder(self._aside)
        with suppress(FileNotFoundError):
            os.utime(self.path(relative).rename(self._aside / Path(relative).name))

    def clear_aside(self, older_than: float) -> None:
        for path in self._aside.glob("*"):
            if path.stat().st_mtime < older_than:
                _remove(path)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self.make_folder(folder.parent)
            folder.mkdir(_PRIVATE_FOLDER, exist_ok=True)
            _sync(folder.parent)

    @property
    def _partial(self) -> Path:
        return self.root / "partial"

    @property
    def _aside(self) -> Path:
        return self.root / "strays"


@dataclass(frozen=True)
class Draft:
    """A file that is being written, and that nothing else may read yet."""

    path: Path
    file: BinaryIO

    def keep_as(self, path: Path) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())
        self.path.replace(path)
        _sync(path.parent)

    def discard(self) -> None:
        """After `keep_as` this only closes it."""
        self.path.unlink(missing_ok=True)
        with suppress(OSError):  # closing writes the buffer out, which a full disk refuses
            self.file.close()


def _received_by(association: int) -> str:
    return f"{RECEIVED}/by-{association // 100}/{association}-"


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
