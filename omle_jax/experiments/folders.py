"""A folder belongs to the config whose text it holds, so that no other's results are lost or mixed in."""

import difflib
import itertools
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax

from omle_jax.core.errors import InputError
from omle_jax.experiments.config.paths import CONFIG, portable, with_paths
from omle_jax.experiments.config.schema import MAX_SEEDS, Config
from omle_jax.experiments.fingerprints import MODEL_FILE, digests
from omle_jax.io.files import complaints_about, read_text, write_whole
from omle_jax.io.saved import SUFFIX
from omle_jax.io.yaml_text import as_yaml

FORMAT = "# format 2\n"  # the last line of a results folder's config; format 1 has none
FLOAT64 = "# in float64\n"
_SEEDS = re.compile(r"^seeds:.*\n( *- .*\n)*", re.MULTILINE)
_PATH = re.compile(r"^  path: .*\n(    .*\n)*", re.MULTILINE)
_DIGEST = re.compile(r"^# SHA-256 of the (.+): (\w+)\n", re.MULTILINE)
_MOST_DIFFERENCES = 4


def first_free(name: str, fits: Callable[[Path], bool]) -> Path:
    """The first of runs/NAME, runs/NAME-2, ... that is empty or fits."""
    numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in numbered if not any(folder.glob("*")) or fits(folder))


def identity(config: Config, folder: Path) -> str:
    """The text of a resolved config, and as comments what else its results depend on."""
    text = as_yaml(with_paths(config.as_written(), partial(portable, folder)) | {"seeds": config.seed_list})
    text += "".join(f"# SHA-256 of the {what}: {digest}\n" for what, digest in digests(config).items())
    return text + FLOAT64 * jax.config.read("jax_enable_x64") + FORMAT


def holds_part_of(config: Config, folder: Path) -> bool:
    """Whether the folder has this resolved config, with no other seeds."""
    held, text = text_in(folder) or "", identity(config, folder)
    is_same = _settings(held) == _settings(text) and not _change(folder, held, digests_in(text))
    return is_same and set(_seeds_in(held)) <= set(config.seed_list)


def claim(folder: Path, text: str, *written: str) -> None:
    """Take the folder for an `identity`, or add its seeds, and where its files now are, to the folder's."""
    held = opened(folder, *written)
    if held is None:
        return write_whole(folder / CONFIG, text.encode())
    if held == text:  # as for nearly every seed, of which there may be thousands
        return
    if _settings(held) != _settings(text):
        raise refusal(folder, _settings(held), _settings(text))
    if change := _change(folder, held, digests_in(text)):
        raise change
    old, asked = _seeds_in(held), _seeds_in(text)
    text = text if held.endswith(FORMAT) else text.removesuffix(FORMAT)
    if not set(asked) <= set(old) or _SEEDS.sub("", held) != _SEEDS.sub("", text):
        seeds = asked if set(old) <= set(asked) else dict.fromkeys(old + asked)
        listed = "seeds:\n" + "".join(f"- {seed}\n" for seed in seeds)
        write_whole(folder / CONFIG, _SEEDS.sub(listed, text).encode())


def check_comparable(folder: Path, present: dict[str, str]) -> None:
    """That the folder's results can stand beside those made now, from files with these digests."""
    held = text_in(folder) or ""
    if (FLOAT64 in held) != jax.config.read("jax_enable_x64"):
        raise refusal(folder, FLOAT64 * (FLOAT64 in held), FLOAT64 * (FLOAT64 not in held))
    if change := _change(folder, held, present):
        raise change


def changed_files(recorded: dict[str, str], present: dict[str, str]) -> list[str]:
    return [what for what, digest in recorded.items() if present.get(what, digest) != digest]


def digests_in(text: str) -> dict[str, str]:
    return dict(_DIGEST.findall(text))


def opened(folder: Path, *written: str) -> str | None:
    """The folder's config. Without one, files of these patterns are another's, and would be replaced."""
    with complaints_about(folder):
        folder.mkdir(parents=True, exist_ok=True)
    # First, since another process of this command may be writing its config and then these.
    taken = [path for pattern in written for path in folder.glob(pattern)]
    if (held := text_in(folder)) is None and taken:
        raise InputError(f"{folder} holds another {taken[0].name}, which would be lost: choose another --out")
    return held


def refusal(folder: Path, held: str, text: str, advice: str = "") -> InputError:
    changes = (line for line in difflib.ndiff(held.splitlines(), text.splitlines()) if line[0] in "+-")
    shown = (f"{'now' if line[0] == '+' else 'there'} '{line[2:].strip():.80}'" for line in changes)
    return InputError(
        f"{folder} holds another {CONFIG} ({', '.join(itertools.islice(shown, _MOST_DIFFERENCES))}),"
        f" and earlier results would be lost: {advice}choose another --out"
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


def _change(folder: Path, held: str, present: dict[str, str]) -> InputError | None:
    """A file may be corrected until a seed has a checkpoint or a result."""
    if not (changed := changed_files(digests_in(held), present)) or not any(folder.glob(f"seed-*/*{SUFFIX}")):
        return None
    return InputError(
        f"the {changed[0]} has changed since {folder} was run, by its SHA-256:"
        " undo that, choose another --out, or delete that folder to run it again"
    )


def _settings(text: str) -> str:
    """What must stay as it is. A file with a digest may be anywhere."""
    text = _PATH.sub("", text) if MODEL_FILE in digests_in(text) else text
    return _DIGEST.sub("", _SEEDS.sub("", text)).removesuffix(FORMAT)
