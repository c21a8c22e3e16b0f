"""Reading a user's text file."""

from pathlib import Path

from omle_jax.base.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20


def read_text(path: str | Path) -> str:
    """The file as UTF-8. Other bytes become U+FFFD, which harms no comment and is no part of any syntax."""
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: the file is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    return text
