"""Where things that take long to compile are kept: beside JAX's own, if its compilation cache is on."""

import os
from contextlib import suppress
from pathlib import Path

import jax


def cache_folder(name: str) -> Path | None:
    """None without a cache, or if that is in a bucket or cannot be written."""
    settings = jax.config.values
    root = settings["jax_compilation_cache_dir"]
    if not root or not settings["jax_enable_compilation_cache"] or "://" in str(root):
        return None
    with suppress(OSError):
        Path(root, name).mkdir(parents=True, exist_ok=True)
    return Path(root, name).absolute() if os.access(Path(root, name), os.W_OK) else None
