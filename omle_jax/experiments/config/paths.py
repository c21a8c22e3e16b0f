"""Where a config's model files are. Results know a file by its content, so that both can be moved."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from omle_jax.io.files import complaints_about, read_text

CONFIG = "config.yaml"  # of a results folder


def with_paths(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """A config's values, or those of one key, with each `env.path` changed."""
    if isinstance(value, dict):
        prefix = f"{key}." * bool(key)
        return {inner: with_paths(each, change, f"{prefix}{inner}") for inner, each in value.items()}
    if isinstance(value, list) and key.startswith("sweep."):
        return [with_paths(each, change, key.removeprefix("sweep.")) for each in value]
    if isinstance(value, list) and len(value) == len(keys := key.split(",")) > 1:
        return [with_paths(each, change, inner.strip()) for inner, each in zip(keys, value, strict=True)]
    return change(value) if key == "env.path" and isinstance(value, str) else value


def located(folder: Path, path: str) -> str:
    """The absolute path of a file that a config in `folder` names. It is looked for there first.

    The file that the folder's results were made with is also found in a folder above, or in the current one.
    If the path leads nowhere, any last part of it will do.
    """
    if (folder / path).exists():
        return str(folder.absolute() / path)
    usual, home = Path(path).expanduser().absolute(), Path(os.path.abspath(folder))
    parts = PureWindowsPath(path).parts  # of either kind of path
    tails = [Path(path)] if usual.exists() else [Path(*parts[at:]) for at in range(len(parts))]
    places = (base / tail for tail in tails for base in (home, *home.parents, Path.cwd()))
    found = [each for each in dict.fromkeys(places) if os.path.isfile(each)]
    if set(found) <= {usual}:
        return str(usual)
    recorded = "".join(map(read_text, [*folder.glob(CONFIG), *folder.glob(f"cell-*/{CONFIG}")]))
    return str(next((each for each in found if recorded and sha256(each) in recorded), usual))


def portable(folder: Path, path: str) -> str:
    """A path as results in `folder` hold it: from the current folder, if that has both."""
    is_shared = all(each.is_relative_to(Path.cwd()) for each in (Path(path), Path(os.path.abspath(folder))))
    return Path(path).relative_to(Path.cwd()).as_posix() if is_shared and os.path.isfile(path) else path


def name_of(path: str) -> str:
    """Also of a path that another system wrote."""
    return PureWindowsPath(path).name


def sha256(path: str | Path) -> str:
    with complaints_about(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
