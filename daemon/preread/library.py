"""Bundles by their hash. Those that are not shipped lie in the spool, where every worker finds them."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from preread.spool import Spool, write_whole
from preread_inference.bundle import MANIFEST, Bundle
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.reader import batch_size, shipped_folders
from preread_inference.runtime import Device, Runtime


@dataclass(frozen=True)
class Library:
    spool: Spool

    def find(self, sha256: str) -> Bundle:
        if sha256 in _shipped():
            return _shipped()[sha256]
        if not (self._folder(sha256) / MANIFEST).exists():
            raise OperatorError(
                f"the bundle {sha256[:12]} is neither shipped nor in the spool: "
                "run the same version of preread on the gateway and on each worker"
            )
        return Bundle.open(self._folder(sha256))

    def ships(self, bundle: Bundle) -> bool:
        return bundle.id.sha256 in _shipped()

    def add(self, bundle: Bundle) -> None:
        """Raises OperatorError unless it loads and gives its known answer."""
        folder = self._folder(bundle.id.sha256)
        if (folder / MANIFEST).exists():
            return
        Ensemble(bundle, Runtime(Device.CPU)).prove(batch_size(bundle.manifest.analysis))
        self.spool.make_folder(folder)
        for member in bundle.manifest.networks:
            write_whole(folder / member.file, bundle.model(member))
        # Last, because it says that the rest is there.
        write_whole(folder / MANIFEST, (bundle.folder / MANIFEST).read_bytes())
        if os.geteuid() == 0:
            owner = self.spool.root.stat()
            for path in (folder.parent, folder, *folder.iterdir()):
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def announce(self, hashes: dict[str, str]) -> None:
        """So that a worker that starts loads the bundles that its jobs will name."""
        with suppress(OSError):  # then its first job waits for them
            write_whole(self._announcement, json.dumps(hashes).encode(), synced=False)

    def announced(self) -> dict[str, Bundle] | None:
        with suppress(OSError, OperatorError, ValueError):
            return {
                name: self.find(each) for name, each in json.loads(self._announcement.read_bytes()).items()
            }
        return None

    @property
    def _announcement(self) -> Path:
        return self.spool.path("bundles.json")

    def _folder(self, sha256: str) -> Path:
        return self.spool.path(f"bundles/{sha256}")


@cache
def _shipped() -> dict[str, Bundle]:
    bundles = (Bundle.open(folder) for folder in shipped_folders().values() if folder.is_dir())
    return {bundle.id.sha256: bundle for bundle in bundles}
