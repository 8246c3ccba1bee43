"""Who may use the console, and what people have done."""

import hashlib
import hmac
import secrets
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from preread.ledger.database import Database

_SALT_BYTES = 16


@dataclass(frozen=True)
class User:
    name: str
    password_hash: str = field(repr=False)
    reader_name: str | None = None


def hashed(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(_SALT_BYTES)
    typed = unicodedata.normalize("NFKC", password).encode()
    return f"scrypt${salt.hex()}${hashlib.scrypt(typed, salt=salt, n=2**15, r=8, p=3, maxmem=2**26).hex()}"


def is_password(user: User | None, password: str) -> bool:
    """It takes as long for a user who does not exist."""
    known = user.password_hash if user else f"${bytes(_SALT_BYTES).hex()}$"
    return hmac.compare_digest(hashed(password, bytes.fromhex(known.split("$")[1])), known)


class People:
    def __init__(self, database: Database) -> None:
        self._database = database

    def users(self) -> list[User]:
        with self._database.transaction() as db:
            return [User(*row) for row in db.execute("SELECT * FROM users ORDER BY name")]

    def user(self, name: str) -> User | None:
        return next((each for each in self.users() if each.name.lower() == name.lower()), None)

    def put(self, user: User) -> None:
        with self._database.transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO users VALUES (?, ?, ?)",
                [user.name, user.password_hash, user.reader_name],
            )

    def remove(self, name: str) -> bool:
        with self._database.transaction() as db:
            return bool(db.execute("DELETE FROM users WHERE name = ?", [name]).rowcount)

    def record(
        self,
        actor: str,
        action: str,
        now: float,
        series: Iterable[int | None] = (None,),
        detail: str | None = None,
    ) -> None:
        """The detail must hold no patient data, because it is kept for good."""
        with self._database.transaction() as db:
            db.executemany(
                "INSERT INTO activity (at, actor, action, series_id, detail) VALUES (?, ?, ?, ?, ?)",
                [(now, actor, action, each, detail) for each in series],
            )
