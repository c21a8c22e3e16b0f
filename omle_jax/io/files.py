"""Reading and writing a user's files, with the system's complaints as our errors."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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
    """By its byte-order mark, or else as the first of these encodings that fits. Lines end in a line feed."""
    from bs4.dammit import UnicodeDammit  # slow to load

    if not content:
        return ""
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path}: this is not text, or it is UTF-16 with no byte-order mark")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def check_writable(path: str | Path) -> None:
    with complaints_about(path):
        if not (folder := _target(path).parent).is_dir():
            raise InputError(f"{path}: its folder does not exist")
        if _is_read_only(folder):
            raise InputError(f"{path}: its folder cannot be written to")


def write_whole(path: str | Path, content: bytes | Iterable[bytes]) -> None:
    """Write beside the file and rename, so that a failure leaves an earlier version whole."""
    with complaints_about(path):
        target = _target(path)
        partial = target.with_name(f"{secrets.token_hex(4)}.partial")
        try:
            if target.exists():  # before the content, which may be private
                _create_like(partial, target.stat())
            with partial.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _target(path: str | Path) -> Path:
    """Where any links lead. A rename heeds neither a file's kind nor its mode, so they are checked here."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(target):
        if not target.is_file():
            raise InputError(f"{path}: this is {'a folder' if target.is_dir() else 'not a plain file'}")
        if _is_read_only(target):
            raise InputError(f"{path}: this file is read-only: give another name, or make it writable")
    return target


def _is_read_only(path: Path) -> bool:
    """Also for root, whom the system lets write anywhere."""
    return not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def _create_like(path: Path, old: os.stat_result) -> None:
    path.touch(0o600)
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root may give a file away, but its group may be one of ours
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    path.chmod(stat.S_IMODE(old.st_mode))
