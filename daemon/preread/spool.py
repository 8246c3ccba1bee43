"""The files that the gateway and its workers share. What is written here survives a power cut."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

RECEIVED, JOBS = "received", "jobs"
_PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600


@dataclass(frozen=True)
class Spool:
    root: Path

    @classmethod
    def under(cls, data_dir: Path) -> "Spool":
        return cls(data_dir / "spool")

    @property
    def mounted(self) -> bool:
        return (self.root / RECEIVED).is_dir()

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def prepare(self) -> None:
        self.make_folder(self.root / RECEIVED)
        # It may have been made by hand, as a mount point is.
        self.root.chmod(_PRIVATE_FOLDER)

    def path(self, relative: str) -> Path:
        if Path(relative).is_absolute() or ".." in Path(relative).parts:
            raise ValueError("the path leaves the spool")
        return self.root / relative

    def reserve(self, association: int, count: int) -> list[str]:
        """Empty files for objects to come, so that many share one sync of their folder.

        A name says which association brought the object, should the ledger miss that. The rest of it is
        random, so that no header value becomes a path.
        """
        names = [f"{_received_by(association)}{secrets.token_hex(16)}.dcm" for _ in range(count)]
        folder = self.path(names[0]).parent
        self.make_folder(folder)
        try:
            for name in names:
                (self.root / name).touch(PRIVATE_FILE, exist_ok=False)
            _sync(folder)
        except OSError:
            for name in names:
                self.remove(name)
            raise
        return names

    def received_in(self, association: int) -> set[str]:
        return {
            str(path.relative_to(self.root)) for path in self.root.glob(f"{_received_by(association)}*.dcm")
        }

    def write(self, relative: str, content: bytes) -> None:
        write_whole(self.path(relative), content)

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
    def _aside(self) -> Path:
        return self.root / "strays"


def write_whole(path: Path, content: bytes, *, synced: bool = True) -> None:
    """All of the file appears, or none of it."""
    draft = path.with_name(f".{secrets.token_hex(16)}")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=PRIVATE_FILE)) as file:
            file.write(content)
            file.flush()
            if synced:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if synced:
        _sync(path.parent)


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
