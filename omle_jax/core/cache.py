"""Where things that take long to compile are kept: beside JAX's own, if its compilation cache is on."""

import functools
import hashlib
import os
from contextlib import suppress
from pathlib import Path

_keeps_programs = False


def keep_programs() -> None:
    """Only for a process that changes none of the library's code, as a program's name could not tell."""
    global _keeps_programs
    _keeps_programs = True
    source_digest()  # before the code is loaded, since an upgrade may follow


@functools.cache
def source_digest() -> bytes:
    files = sorted(x for x in Path(__file__).parents[1].rglob("*") if x.suffix in (".py", ".c", ".h"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()


def programs_folder() -> Path | None:
    return cache_folder("programs") if _keeps_programs else None


def cache_folder(name: str) -> Path | None:
    """None without a cache, or if that is in a bucket or cannot be written."""
    import jax  # which the command must not load before it has configured it

    settings = jax.config.values
    root = settings["jax_compilation_cache_dir"]
    if not root or not settings["jax_enable_compilation_cache"] or "://" in str(root):
        return None
    with suppress(OSError):
        Path(root, name).mkdir(parents=True, exist_ok=True)
    return Path(root, name).absolute() if os.access(Path(root, name), os.W_OK) else None
