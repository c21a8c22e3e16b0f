"""A folder belongs to the config whose text it holds, so that no other's results are lost or mixed in."""

import difflib
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omle_jax.core.errors import InputError
from omle_jax.io.files import complaints_about, read_text, write_whole

CONFIG = "config.yaml"
_MOST_DIFFERENCES = 4


Restate = Callable[[str], str]  # gives an earlier release's config as this one would write it


def first_free(name: str, text: str, restate: Restate = str) -> Path:
    """The first of runs/NAME, runs/NAME-2, ... that is empty or has this config."""
    numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(
        folder for folder in numbered if _text_in(folder, restate) == text or not any(folder.glob("*"))
    )


def claim(folder: Path, text: str, *written: str, restate: Restate = str) -> None:
    """Take the folder, unless files of these patterns would replace anything but this config's own."""
    with complaints_about(folder):
        folder.mkdir(parents=True, exist_ok=True)
    held = _text_in(folder, restate)
    if held is None and (taken := [path for pattern in written for path in folder.glob(pattern)]):
        raise InputError(f"{folder} holds another {taken[0].name}, which would be lost: choose another --out")
    if held is None:
        write_whole(folder / CONFIG, text.encode())
    elif held != text:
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


def _text_in(folder: Path, restate: Restate) -> str | None:
    return restate(read_text(folder / CONFIG)) if (folder / CONFIG).exists() else None
