"""How a received file shows that it is whole: its preamble holds the length and checksum of the rest.

So one sync makes an object safe. Renaming it when it is whole would take a second one.
"""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

PREAMBLE_BYTES = 128
_CHUNK_BYTES = 1 << 20


@dataclass
class Seal:
    length: int = 0
    checksum: int = 0

    def add(self, content: bytes) -> None:
        self.length, self.checksum = self.length + len(content), zlib.crc32(content, self.checksum)

    @property
    def preamble(self) -> bytes:
        return struct.pack("<8sQI", b"preread", self.length, self.checksum).ljust(PREAMBLE_BYTES, b"\0")


def is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        preamble, seal = file.read(PREAMBLE_BYTES), Seal()
        while chunk := file.read(_CHUNK_BYTES):
            seal.add(chunk)
    return preamble == seal.preamble
