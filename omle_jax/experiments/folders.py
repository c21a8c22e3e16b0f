"""A folder belongs to the config whose text it holds, so that no other's results are lost or mixed in."""

import difflib
import itertools
import re
from collections.abc import Callable
from pathlib import Path

from omle_jax.core.errors import InputError
from omle_jax.experiments.config.schema import MAX_SEEDS
from omle_jax.io.files import complaints_about, read_text, write_whole

CONFIG = "config.yaml"
FORMAT = "# format 2\n"  # the last line of a results folder's config; format 1 has none
FLOAT64 = "# in float64\n"
_SEEDS = re.compile(r"^seeds:.*\n( *- .*\n)*", re.MULTILINE)
_MOST_DIFFERENCES = 4


def first_free(name: str, fits: Callable[[Path], bool]) -> Path:
    """The first of runs/NAME, runs/NAME-2, ... that is empty or fits."""
    numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in numbered if not any(folder.glob("*")) or fits(folder))


def holds_part_of(text: str, folder: Path) -> bool:
    """Whether the folder has this resolved config, with no other seeds."""
    held = text_in(folder)
    return held is not None and _is_same(held, text) and set(_seeds_in(held)) <= set(_seeds_in(text))


def claim(folder: Path, text: str, *written: str) -> None:
    """Take the folder for a resolved config, or add that config's seeds to it."""
    held = opened(folder, *written)
    if held is None:
        return write_whole(folder / CONFIG, text.encode())
    if not _is_same(held, text):
        raise refusal(folder, _without_seeds(held), _without_seeds(text))
    old, asked = _seeds_in(held), _seeds_in(text)
    if not set(asked) <= set(old):
        seeds = asked if set(old) <= set(asked) else dict.fromkeys(old + asked)
        listed = "seeds:\n" + "".join(f"- {seed}\n" for seed in seeds)
        write_whole(folder / CONFIG, _SEEDS.sub(listed, held).encode())


def opened(folder: Path, *written: str) -> str | None:
    """The folder's config. Without one, files of these patterns are another's, and would be replaced."""
    with complaints_about(folder):
        folder.mkdir(parents=True, exist_ok=True)
    # First, since another process of this command may be writing its config and then these.
    taken = [path for pattern in written for path in folder.glob(pattern)]
    if (held := text_in(folder)) is None and taken:
        raise InputError(f"{folder} holds another {taken[0].name}, which would be lost: choose another --out")
    return held


def refusal(folder: Path, held: str, text: str) -> InputError:
    changes = (line for line in difflib.ndiff(held.splitlines(), text.splitlines()) if line[0] in "+-")
    shown = (f"{'now' if line[0] == '+' else 'there'} '{line[2:].strip():.80}'" for line in changes)
    return InputError(
        f"{folder} holds another {CONFIG} ({', '.join(itertools.islice(shown, _MOST_DIFFERENCES))}),"
        " and earlier results would be lost: choose another --out"
    )


def release_if_unused(folder: Path) -> None:
    """A config that stops before it has any result leaves its folder free for the corrected one."""
    if list(folder.glob("*")) == [folder / CONFIG]:
        (folder / CONFIG).unlink(missing_ok=True)


def is_format_1(folder: Path) -> bool:
    return not (text_in(folder) or FORMAT).endswith(FORMAT)


def text_in(folder: Path) -> str | None:
    return read_text(folder / CONFIG) if (folder / CONFIG).exists() else None


def _seeds_in(text: str) -> list[int]:
    """Also after a user has written a count there. A YAML parser would be too slow for every write."""
    stated = re.sub("#.*", "", found[0]) if (found := _SEEDS.search(text)) else ""
    numbers = list(map(int, re.findall(r"\d+", stated)))
    return numbers if set("-[") & set(stated) or not numbers else list(range(min(numbers[0], MAX_SEEDS)))


def _without_seeds(text: str) -> str:
    return _SEEDS.sub("", text)


def _is_same(held: str, text: str) -> bool:
    return _without_seeds(held) in (_without_seeds(text), _without_seeds(text).removesuffix(FORMAT))
