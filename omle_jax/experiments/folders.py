"""A folder belongs to the config whose text it holds, so that no other's results are lost or mixed in."""

import difflib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omle_jax.core.errors import InputError
from omle_jax.io.files import complaints_about, read_text, write_whole

CONFIG = "config.yaml"
FORMAT = "# format 2\n"  # the last line of a results folder's config; format 1 has none
_MOST_DIFFERENCES = 4


def first_free(name: str, text: str) -> Path:
    """The first of runs/NAME, runs/NAME-2, ... that is empty or has this config."""
    numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(
        folder for folder in numbered if _is_same(_text_in(folder), text) or not any(folder.glob("*"))
    )


def claim(folder: Path, text: str, *written: str) -> None:
    """Take the folder, unless files of these patterns would replace another's."""
    with complaints_about(folder):
        folder.mkdir(parents=True, exist_ok=True)
    held = _text_in(folder)
    if held is None and (taken := [path for pattern in written for path in folder.glob(pattern)]):
        raise InputError(f"{folder} holds another {taken[0].name}, which would be lost: choose another --out")
    if held is None:
        write_whole(folder / CONFIG, text.encode())
    elif not _is_same(held, text):
        changes = (line for line in difflib.ndiff(held.splitlines(), text.splitlines()) if line[0] in "+-")
        shown = (f"{'now' if line[0] == '+' else 'there'} '{line[2:].strip():.80}'" for line in changes)
        raise InputError(
            f"{folder} holds another {CONFIG} ({', '.join(itertools.islice(shown, _MOST_DIFFERENCES))}),"
            " and earlier results would be lost: choose another --out"
        )


@contextmanager
def released_if_unused(folder: Path) -> Iterator[None]:
    """A config that fails before it has any result leaves its folder free for the corrected one."""
    try:
        yield
    finally:
        if list(folder.glob("*")) == [folder / CONFIG]:
            (folder / CONFIG).unlink(missing_ok=True)


def is_format_1(folder: Path) -> bool:
    return not (_text_in(folder) or FORMAT).endswith(FORMAT)


def _text_in(folder: Path) -> str | None:
    return read_text(folder / CONFIG) if (folder / CONFIG).exists() else None


def _is_same(held: str | None, text: str) -> bool:
    return held in (text, text.removesuffix(FORMAT))
