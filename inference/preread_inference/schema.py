"""Strict records for what people write by hand: configuration, recipes and bundle manifests."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from preread_inference.errors import OperatorError


def _beside_source(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    return folder / path.expanduser()


LocalPath = Annotated[Path, AfterValidator(_beside_source)]
"""A path that, when relative, starts at the folder of the file that names it."""


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: object, source: Path) -> Self:
        """Validate `values`, or raise one line that names each wrong key of `source`."""
        try:
            return cls.model_validate(values, context={"folder": source.absolute().parent})
        except ValidationError as error:
            raise OperatorError(f"{source}: " + "; ".join(map(_describe, error.errors()))) from None

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        try:
            values: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise OperatorError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise OperatorError(f"{path}: save the file as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise OperatorError(f"{path}: not valid TOML: {error}") from None
        return cls.checked(values, path)


def _describe(error: ErrorDetails) -> str:
    # The value is left out: it may be a password.
    parts = (part for part in error["loc"] if not str(part).startswith("<"))  # the tag of a union's member
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    problem = {"extra_forbidden": "unknown key", "missing": "this key is required"}.get(
        error["type"], error["msg"].removeprefix("Value error, ")
    )
    return f"{key[1:]}: {problem}" if key else problem
