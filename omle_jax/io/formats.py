"""Any of our files: written in the format that its name asks for, and read by what it holds."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from omle_jax.agents.algorithms import Algorithm
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy, as_policy
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.policies import JointPolicy, Strategy
from omle_jax.games.known import GamePlan
from omle_jax.inference.tables import Model, tables_of
from omle_jax.io import drawing, saved
from omle_jax.io.archive.schema import MODELS
from omle_jax.io.controller_json import controller_json
from omle_jax.io.dpomdp_file import looks_like_dpomdp, read_dpomdp
from omle_jax.io.efg_file import looks_like_efg, read_efg
from omle_jax.io.files import complaints_about, write_whole
from omle_jax.io.joint_json import joint_json, read_json
from omle_jax.io.logs.reading import LOG_SUFFIXES, PARQUET_MAGIC, read_log
from omle_jax.io.logs.writing import as_table
from omle_jax.io.openspiel import from_openspiel
from omle_jax.io.ownership import check_replaceable
from omle_jax.io.policy_json import policy_json
from omle_jax.io.pomdp_file import looks_like_pomdp, read_pomdp
from omle_jax.io.pomdp_writer import write_pomdp
from omle_jax.io.pomdpx_file import looks_like_pomdpx
from omle_jax.io.solver_policies.writing import SOLVER_SUFFIXES, solver_lines
from omle_jax.io.table_files import TABLE_SUFFIXES, of_frame, write_table
from omle_jax.models.panels import as_text
from omle_jax.planning.controller import Controller
from omle_jax.planning.result import Plan
from omle_jax.solvers.fitting.fit import Fit

_PICTURES = (".png", ".svg", ".pdf")
_EXPORTS = {
    "policy": (".json", ".dot", *_PICTURES, ".pg"),
    "plan": (".json", ".dot", *_PICTURES, *SOLVER_SUFFIXES),
    "model": (".pomdp", ".txt", *_PICTURES),
    "joint policy": (".json",),
    "fit": (),
    "table": TABLE_SUFFIXES,
    "report": (".html",),
}
_NEVER_SAVED = "table", "report"
_READ_ONLY = (*LOG_SUFFIXES, ".yaml", ".yml", ".pomdpx", ".dpomdp", ".efg", ".jpg", ".jpeg")
# A .dpomdp file would pass for a .pomdp one, so it is tried first.
_READERS = {
    ".efg": (looks_like_efg, read_efg),
    ".pomdpx": (looks_like_pomdpx, read_pomdp),
    ".dpomdp": (looks_like_dpomdp, read_dpomdp),
    ".pomdp": (looks_like_pomdp, read_pomdp),
}
WORLD_SUFFIXES = (*_READERS, saved.SUFFIX)
OPENSPIEL = "openspiel:"  # before a game's name, in the place of a file's
Exportable = Model | Policy | Controller | Plan | JointPolicy | GamePlan | Fit | Episodes


def export(obj: Exportable, path: str | Path) -> None:
    """Write for people and other programs, in the format that the file's suffix names.

    A policy or a controller: .json, .dot, .pg, or its graph as .png, .svg or .pdf. A plan: its policy, or
    its vectors as .alpha or .policy. A model: .pomdp, its tables as .txt, or their heat maps as .png, .svg or
    .pdf. A joint policy: .json. Episodes, or a pandas frame: .csv or .parquet.
    """
    if isinstance(obj, Episodes) or hasattr(obj, "to_parquet"):
        _check_export("table", path)
        return write_table(as_table(obj) if isinstance(obj, Episodes) else of_frame(obj), path)
    if isinstance(obj, Plan | Policy | Controller) and Path(path).suffix.lower() in SOLVER_SUFFIXES:
        _check_export("plan", path)
        return write_whole(path, solver_lines(obj, path))
    if isinstance(obj, Plan) and isinstance(obj.policy, Policy):
        _check_export("plan", path)
    obj = obj.policy if isinstance(obj, Plan | GamePlan) else obj
    if isinstance(obj, Game | Strategy):
        raise InputError(f"a {type(obj).__name__} has no export: save it as {saved.SUFFIX}")
    if isinstance(obj, JointPolicy):
        _check_export("joint policy", path)
        return write_whole(path, joint_json(obj))
    obj, suffix = obj.model if isinstance(obj, Fit) else obj, Path(path).suffix.lower()
    _check_export("policy" if isinstance(obj, Policy | Controller) else "model", path)
    if isinstance(obj, Policy | Controller):
        write_whole(path, _exported_policy(obj, suffix))
    elif suffix == ".pomdp":
        write_pomdp(obj, path)
    elif suffix == ".txt":
        write_whole(path, f"{as_text(tables_of(obj))}\n".encode())
    else:
        write_whole(path, drawing.rendered(drawing.heat_maps(tables_of(obj)), suffix[1:]))


def _exported_policy(policy: Policy | Controller, suffix: str) -> bytes:
    graph = as_policy(policy)
    if suffix == ".json":
        return controller_json(policy) if isinstance(policy, Controller) else policy_json(policy)
    if suffix == ".dot":
        return drawing.policy_dot(graph)
    return drawing.rendered(drawing.policy_figure(graph), suffix[1:])


def save(obj: object, path: str | Path) -> None:
    """Write a model, a game, a policy, a plan, episodes, a fit, a run or a learner.

    An existing file is replaced only if `save` wrote it, and only once the new one is whole.
    """
    if is_export(Path(path)):
        raise InputError(f"{path}: save writes {saved.SUFFIX} files, which this name belies; see export")
    check_replaceable(path)
    saved.save(obj, path)


def check_destination(kind: str, path: Path, *inputs: Path | None) -> None:
    """Refuse, before any long work, a file that `write_any` could not or should not write."""
    if any(source is not None and os.path.realpath(source) == os.path.realpath(path) for source in inputs):
        raise InputError(f"{path}: this file is an input, and the {kind} would replace it")
    _check_export(kind, path) if is_export(path) or kind in _NEVER_SAVED else check_replaceable(path)


def write_any(obj: Exportable, path: Path) -> None:
    (export if is_export(path) else save)(obj, path)


def is_export(path: Path) -> bool:
    return any(path.suffix.lower() in suffixes for suffixes in (*_EXPORTS.values(), _READ_ONLY))


def _check_export(kind: str, path: str | Path) -> None:
    if (suffix := Path(path).suffix.lower()) not in _EXPORTS[kind]:
        if kind in _NEVER_SAVED:
            raise InputError(f"{path}: a {kind} is written as {' or '.join(_EXPORTS[kind])}")
        exported = f"exported as {', '.join(_EXPORTS[kind])}, and " if _EXPORTS[kind] else ""
        raise InputError(f"{path}: a {kind} is {exported}saved as {saved.SUFFIX}")
    check_replaceable(path, suffix)


def load(path: str | Path, like: Model | None = None, learner: Algorithm | None = None) -> Any:
    """What `save` wrote, or a policy or joint policy exported as JSON. No code is run from the file.

    A model of your own class comes back as the POMDP that it built, unless `like` is one of the same shape.
    A `Learner` that was made with an `Algorithm` of your own needs that again, as `learner`.
    """
    if is_solver_policy(path):
        raise InputError(
            f"{path}: this is a policy of pomdp-solve or SARSOP, which means nothing without its model: use"
            " read_policy(path, model), or omle-jax evaluate FILE --model MODEL"
        )
    return read_json(path) if _is_json(_opening(path)) else saved.load(path, like, learner)


def read_any(path: str | Path, **columns: Any) -> Any:
    """A saved object, a policy, a model, a game or a log, whatever its name."""
    return reader(path) if (reader := _reader_of(path)) else read_log(path, **columns)


def read_model(path: str | Path) -> Model:
    """A model, or that of a saved fit or run."""
    return part_of((_reader_of(path) or read_pomdp)(path), "model", MODELS, "model of one agent", path)


def read_game(path: str | Path) -> Game:
    """The game in a .dpomdp file (a POMG) or a Gambit .efg file (a tree), or one that was saved."""
    if (reader := _reader_of(path)) is None:
        raise InputError(f"{path}: this is neither a .dpomdp file nor an .efg file")
    return part_of(reader(path), "model", Game, "game", path)


def read_world(path: str | Path) -> Model | Game:
    return part_of((_reader_of(path) or read_pomdp)(path), "model", (*MODELS, Game), "model or a game", path)


def read_fit(path: str | Path) -> Fit | None:
    """The fit, if the file holds one and not just a model."""
    return found if _is_ours(_opening(path)) and isinstance(found := load(path), Fit) else None


def read_joint_policy(path: str | Path) -> Policy | Controller | JointPolicy:
    """A policy, or the one that a saved run recommends."""
    return part_of(load(path), "policy", Policy | Controller | JointPolicy, "policy", path)


def part_of(found: object, part: str, kind: Any, needed: str, path: str | Path) -> Any:
    if not isinstance(found := getattr(found, part, found), kind):
        raise InputError(f"{path}: this holds a {type(found).__name__}, and a {needed} is needed")
    return found


def _reader_of(path: str | Path) -> Callable[[str | Path], Any] | None:
    """By what the file holds, or else by its name. None for what is named as a log, or may be one."""
    if Path(path).suffix.lower() in LOG_SUFFIXES:  # its title lines may look like anything
        return None
    if str(path).startswith(OPENSPIEL):
        return lambda name: from_openspiel(str(name).removeprefix(OPENSPIEL))
    if _is_ours(opening := _opening(path)) or is_solver_policy(path):
        return load
    if opening.startswith(PARQUET_MAGIC):
        return None
    by_name = _READERS.get(Path(path).suffix.lower(), (None, None))[1]
    return next((reader for resembles, reader in _READERS.values() if resembles(opening)), by_name)


def is_solver_policy(path: str | Path) -> bool:
    """By what the file holds, or else by its name."""
    if re.search(rb"^\s*(<Policy\b|{?\s*policyType\s*=>)", (opening := _opening(path))[:4096], re.MULTILINE):
        return True
    return Path(path).suffix.lower() in SOLVER_SUFFIXES and not _is_ours(opening)


def _opening(path: str | Path) -> bytes:
    with complaints_about(path), open(path, "rb") as file:
        return file.read(2**16)


def _is_ours(opening: bytes) -> bool:
    """A saved file's ninth byte opens its header."""
    return opening[5:9] == b"\0\0\0{" or _is_json(opening)


def _is_json(opening: bytes) -> bool:
    return opening.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{") and b"\0" not in opening
