"""Work that hands its long computations to whoever drives it, so that many runs can share the machine."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")


class Call(NamedTuple):
    """A pure function of arrays, which may run under `vmap` beside other calls of it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


Work = Generator[Call, Any, Result]  # yields each call, and is sent its answer


def alone(work: Work[Result]) -> Result:
    """Do the work here and now."""
    answer = None
    while True:
        try:
            call = work.send(answer)
        except StopIteration as finished:
            return finished.value
        answer = call.function(*call.arguments)


def at_once(result: Result) -> Work[Result]:
    """Work that has no long computation."""
    yield from ()
    return result
