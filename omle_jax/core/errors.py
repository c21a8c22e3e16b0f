"""The error that bad input raises, and the checks of plain arguments."""

import importlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.types import AnyArray, Numbers, Scalar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

ROW_SUM_TOLERANCE = 1e-4  # published model files are off by up to 1e-5
_LIBRARIES = {  # the optional ones, by extra
    "bsuite": "bsuite",
    "gymnasium": "Gymnasium",
    "minigrid": "MiniGrid",
    "openspiel": "OpenSpiel",
    "pettingzoo": "PettingZoo",
    "popgym": "POPGym",
    "slurm": "submitit",
    "tensorboard": "tensorboardX",
}


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cause."""


class EntryError(InputError):
    """One whose message names a place by its position, which counts within whatever array was checked."""


class LabelError(InputError):
    """An unknown label in some episodes, and where it first stands, for a caller that can name that row."""

    def __init__(self, reason: str, episode: int, t: int, is_action: bool, row: str = "") -> None:
        super().__init__(reason, episode, t, is_action, row)
        self.reason, self.episode, self.t, self.is_action, self.row = reason, episode, t, is_action, row

    def __str__(self) -> str:
        return f"{self.row}: {self.reason}" if self.row else self.reason

    @classmethod
    def at_first(cls, error: InputError, found: np.ndarray, is_action: bool = False) -> InputError:
        """`error`, placed at the first true entry if `found` has axes of episodes and steps."""
        if found.ndim != 2:
            return error
        episode, t = np.argwhere(found)[0].tolist()
        return cls(str(error), episode, t, is_action)


def is_traced(*trees: object) -> bool:
    """Whether any value is hidden by jit, grad or vmap, so that the host cannot check it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def array_module(*trees: object) -> ModuleType:
    """`jax.numpy` if any value is traced. Otherwise NumPy, which compiles nothing."""
    return jax.numpy if is_traced(*trees) else np


def refuse_traced(what: str, *trees: object, advice: str = "") -> None:
    """For what runs on the host only."""
    if is_traced(*trees):
        raise InputError(f"{what} runs on the host: call it outside jit, grad and vmap{advice}")


@contextmanager
def explaining_tracers(message: str) -> Iterator[None]:
    """Raise this message where JAX finds a traced value used as a concrete one. Also a decorator."""
    try:
        yield
    except (
        jax.errors.ConcretizationTypeError,
        jax.errors.TracerArrayConversionError,
        jax.errors.TracerIntegerConversionError,
    ) as error:
        raise InputError(message) from error


def on_host(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A decorator for a public function that needs concrete values."""
    message = f"{function.__qualname__} runs on the host: call it outside jit, grad and vmap"
    return explaining_tracers(message)(function)


def is_split(*trees: object) -> bool:
    """Whether any array lies in pieces on several devices, from where the host should not gather it."""
    arrays = (leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, jax.Array) and not is_traced(leaf))
    return not all(array.is_fully_replicated for array in arrays)


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    _refuse_tracer(name, value)
    is_whole = hasattr(value, "__index__") and np.ndim(value) == 0 and not isinstance(value, bool)
    if not (is_whole and least <= value <= most):
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}")
    return int(value)


def check_number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    """`value` as a float, if it is finite and lies from `least` to `most`."""
    _refuse_tracer(name, value)
    is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
    if not (is_number and math.isfinite(value) and least <= value <= most):
        allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must be a number {allowed}, not {value!r}")
    return float(value)


def _refuse_tracer(name: str, value: object) -> None:
    if isinstance(value, jax.core.Tracer):
        raise InputError(f"{name} cannot be traced: give a Python number, or make it a static argument")


def check_traceable(name: str, value: object, least: float = 0, most: float = math.inf) -> Scalar:
    """As `check_number`, but a traced number that is out of range becomes NaN."""
    if not is_traced(value):
        return check_number(name, value, least, most)
    if (number := jax.numpy.asarray(value, float)).ndim:
        raise InputError(f"{name} must be one number, not an array of shape {list(number.shape)}")
    return jax.numpy.where((least <= number) & (number <= most), number, np.nan)


def check_key(key: Any) -> PRNGKeyArray:
    """`key` as one typed JAX key. The older kind, from `jax.random.PRNGKey`, gives the same draws."""
    dtype, shape = getattr(key, "dtype", None), np.shape(key)
    if dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) and shape == ():
        return key
    if dtype == np.uint32 and shape == (2,):
        return jax.random.wrap_key_data(key)
    raise InputError(f"key must be one JAX key, such as jax.random.key(0), not {key!r}")


def has_mask(values: object) -> bool:
    """Whether it is a masked array, or a list of them, with some entry masked."""
    return any(map(np.ma.is_masked, values if isinstance(values, list | tuple) else [values]))


def as_numbers(name: str, values: Any, masked: float = np.nan) -> Any:
    """`values` as a NumPy array of numbers, or as a JAX array if they are traced. `masked` fills a mask."""
    if not isinstance(values, np.ndarray) and is_traced(values):
        return jax.numpy.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers only")
    return np.where(np.ma.getmaskarray(np.ma.asarray(values)), masked, array) if has_mask(values) else array


def refuse_any(name: str, values: AnyArray, wrong: AnyArray, complaint: str) -> None:
    """Raise at the first wrong entry. `complaint` has a `{}` for its value."""
    if np.any(wrong):
        index = np.unravel_index(np.argmax(wrong), np.shape(wrong))
        place = f"{name}[{', '.join(map(str, index))}]" if index else name
        raise (EntryError if index else InputError)(f"{place} {complaint.format(f'{values[index]:.7g}')}")


def check_distributions(name: str, probs: np.ndarray) -> np.ndarray:
    """`probs`, if each row along its last axis is a probability distribution, or if it is traced."""
    if is_traced(probs):
        return probs
    refuse_any(name, probs, ~np.isfinite(probs) | (probs < 0), "is {}, which is not a probability")
    sums = probs.sum(-1, dtype=float)
    refuse_any(name, sums, np.abs(sums - 1) > ROW_SUM_TOLERANCE, "sums to {}, not 1")
    return probs


def checked_shares(weights: Numbers | None, count: int) -> np.ndarray:
    """A mixture's weights, which are equal by default, as probabilities."""
    shares = np.ones(count) if weights is None else as_numbers("weights", weights)
    if shares.shape != (count,) or not (np.all(shares >= 0) and 0 < shares.sum() < np.inf):
        raise InputError(f"weights must be {count} finite numbers from 0, not all zero")
    return shares / shares.sum()


def shown_as(dimensions: int | None) -> str:
    return "symbols" if dimensions is None else f"vectors of length {dimensions}"


def suggest(word: str, known: Iterable[str], most: int = 12) -> str:
    """The end of a message about an unknown word: its likely meaning, or the choices."""
    choices = list(known)
    if close := get_close_matches(word, choices, n=1) or [
        each for each in choices if word and each.startswith(word)
    ]:
        return f"did you mean '{close[0]}'?"
    return "expected one of " + ", ".join(choices[:most]) + (", ..." if len(choices) > most else "")


def check_choice(name: str, value: str, known: Collection[str]) -> str:
    if value not in known:
        raise InputError(f"unknown {name} {value!r}; {suggest(str(value), known)}")
    return value


def check_probability(name: str, value: object) -> float:
    """A probability that is neither 0 nor 1."""
    if not 0 < (probability := check_number(name, value, 0, 1)) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value}")
    return probability


def imported(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise InputError(f"this needs {_LIBRARIES[extra]}: pip install 'omle-jax[{extra}]'") from None
