"""A folder belongs to the config whose text it holds, so that no other's results are lost or mixed in."""

import itertools
from pathlib import Path
from typing import Any

import yaml

from omle_jax.base.errors import InputError
from omle_jax.io.files import complaints_about, read_text, write_whole

CONFIG = "config.yaml"


def as_yaml(values: dict[str, Any]) -> str:
    class Plain(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True  # the reader refuses them

    return yaml.dump(values, Dumper=Plain, sort_keys=False, allow_unicode=True)


def first_free(name: str, text: str) -> Path:
    """The first of runs/NAME, runs/NAME-2, ... that is empty or has this config."""
    numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in numbered if _holds(folder, text) or not any(folder.glob("*")))


def check_free(folder: Path, text: str, *written: str) -> None:
    """Refuse a folder in which files of these patterns would replace anything but this config's own."""
    with complaints_about(folder):
        folder.mkdir(parents=True, exist_ok=True)
    taken = [path for pattern in (CONFIG, *written) for path in folder.glob(pattern)]
    if taken and not _holds(folder, text):
        raise InputError(
            f"{folder} holds another {taken[0].name}, and earlier results would be lost: choose another --out"
        )


def claim(folder: Path, text: str) -> None:
    if not (folder / CONFIG).exists():
        write_whole(folder / CONFIG, text.encode())


def _holds(folder: Path, text: str) -> bool:
    return (folder / CONFIG).is_file() and read_text(folder / CONFIG) == text
