"""Reading and writing a user's files, with the system's complaints as our errors."""

import io
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omle_jax.core.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20


@contextmanager
def complaints_about(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def read_text(path: str | Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    with complaints_about(path):
        if Path(path).stat().st_size > most_bytes:
            raise InputError(f"{path}: the file is larger than the limit of {most_bytes >> 20} MiB")
        return decoded(Path(path).read_bytes(), path)


def decoded(content: bytes, path: str | Path) -> str:
    """UTF-8 text. Other bytes become U+FFFD, which harms no comment and is no part of any syntax."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    return text


def write_whole(path: str | Path, content: bytes) -> None:
    """Write beside the file and rename, so that a failure leaves an earlier version whole."""
    partial = Path(f"{path}.{secrets.token_hex(4)}.partial")
    with complaints_about(path):
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
