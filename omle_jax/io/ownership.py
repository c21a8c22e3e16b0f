"""Telling the files that we wrote from a user's own, which are never replaced."""

import re
import warnings
from pathlib import Path

from omle_jax.core.errors import InputError
from omle_jax.io.files import check_writable, complaints_about, write_whole

SIGNATURE = "Written by omle-jax"
FIRST_LINE_END = b"\t\n"  # the mark in a format that has no comments

_OPENING = 2**24
_SAVED = rb'(?s)\A.{8}\{"__metadata__":\{"omle-jax":'
OUR_CSV = rb'\A(\xef\xbb\xbf)?"[^\r]*"\r\n[^\r]+\Z'
_MARKS = {
    ".csv": OUR_CSV,
    ".parquet": rb"creator..%b" % SIGNATURE.encode(),
    ".html": rb"\A<!doctype html>\n<!-- %b -->" % SIGNATURE.encode(),
    ".json": rb'\A\{"format":"omle-jax ',
    ".pomdp": rb"\A# %b\n" % SIGNATURE.encode(),
    ".md": rb"\A<!-- %b -->" % SIGNATURE.encode(),
    ".tex": rb"\A%% %b" % SIGNATURE.encode(),
    ".dot": rb"\Adigraph policy \{\n  rankdir=LR;\n  node \[shape=box, style=rounded\];\n",
    ".txt": rb"\Astart\n(.*\n){1,2}\n(transition.*|first emission|means|rates|column .*|effects? o.*)\n  ",
    ".alpha": rb"\A\d+%b" % FIRST_LINE_END,
    ".pg": rb"\A0 \d+  [\d ]+ %b" % FIRST_LINE_END,
    ".policy": rb"\A<\?xml .*\n<!-- %b -->\n" % SIGNATURE.encode(),
    ".png": rb"tEXtCreator\0%b" % SIGNATURE.encode(),
    ".svg": rb"<dc:title>%b<" % SIGNATURE.encode(),
    ".pdf": rb"/Creator \(%b\)" % SIGNATURE.encode(),
}


def check_replaceable(path: str | Path, suffix: str | None = None) -> None:
    """Refuse to replace anything but our own export with this suffix, or without one our saved object."""
    check_writable(path)
    if _is_foreign(path, suffix):
        foreign = not suffix and Path(path).suffix.lower() not in ("", ".safetensors")
        cause = (
            f"{Path(path).suffix} is not one of omle-jax's suffixes"
            if foreign
            else "it is not marked as omle-jax's"
        )
        raise InputError(f"{path}: this file exists, and {cause}: give another name, or delete it first")


def write_unless_foreign(path: Path, content: bytes) -> None:
    """For a name that a user may have given to a file of their own, in a folder of results."""
    if _is_foreign(path, path.suffix):
        warnings.warn(f"{path} is not marked as omle-jax's, so it was left as it is", stacklevel=1)
    else:
        write_whole(path, content)


def remove_unless_foreign(path: Path) -> None:
    if not _is_foreign(path, path.suffix):
        with complaints_about(path):
            path.unlink(missing_ok=True)


def _is_foreign(path: str | Path, suffix: str | None) -> bool:
    with complaints_about(path):
        if not Path(path).exists():
            return False
        with open(path, "rb") as file:
            content = file.read(-1 if suffix in (".pdf", ".parquet") else _OPENING)  # whose marks come last
    return bool(content) and not re.search(_MARKS[suffix] if suffix else _SAVED, content)
