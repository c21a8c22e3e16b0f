"""The densities from which a model draws vector observations."""

import dataclasses
from typing import Protocol

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from omle_jax.core.errors import InputError

_PROBE_POINTS = 5


class Components(Protocol):
    """An `equinox.Module` that holds K densities over vectors of D numbers.

    With a true attribute `takes_gaps`, `log_density` must leave out the coordinates that are NaN.
    """

    def log_density(self, points: Float[Array, "n D"]) -> Float[Array, "n K"]: ...

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count K D"]: ...


class Density(eqx.Module):
    """Components with arrays as their only leaves, so that they can pass through any JAX transformation."""

    arrays: PyTree
    rest: PyTree = eqx.field(static=True)
    count: int = eqx.field(static=True)
    dimensions: int = eqx.field(static=True)
    is_by_state: bool = eqx.field(static=True)  # whether state s always shows component s
    expects_gaps: bool = eqx.field(static=True, default=True)

    @classmethod
    def of(cls, components: Components, is_by_state: bool = False) -> "Density":
        name = type(components).__name__
        if not (isinstance(components, eqx.Module) and {"log_density", "sample"} <= set(dir(components))):
            raise InputError(f"density must be an equinox.Module with log_density and sample, not {name}")
        drawn = jax.eval_shape(lambda: components.sample(jax.random.key(0), _PROBE_POINTS))
        if drawn.ndim != 3 or len(drawn) != _PROBE_POINTS:
            raise InputError(
                f"{name}.sample(key, {_PROBE_POINTS}) must have shape [{_PROBE_POINTS}, components,"
                f" dimensions], not {list(drawn.shape)}"
            )
        _, count, dimensions = drawn.shape
        logs = jax.eval_shape(lambda drawn: components.log_density(drawn[:, 0] * 1.0), drawn)
        if logs.shape != (_PROBE_POINTS, count):
            raise InputError(
                f"{name}.log_density of {_PROBE_POINTS} points must have shape [{_PROBE_POINTS}, {count}],"
                f" not {list(logs.shape)}"
            )
        return cls(*eqx.partition(components, eqx.is_array), count, dimensions, is_by_state)

    @property
    def components(self) -> Components:
        return eqx.combine(self.arrays, self.rest)

    def log_density(self, points: Float[Array, "n D"]) -> Float[Array, "n K"]:
        quicker = None if self.expects_gaps else getattr(self.components, "log_density_of_whole", None)
        with jax.default_matmul_precision("highest"):
            return (quicker or self.components.log_density)(points)

    def without_gaps(self) -> "Density":
        """For points known to be whole, which spares compiling the code for gaps."""
        return dataclasses.replace(self, expects_gaps=False)

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count K D"]:
        with jax.default_matmul_precision("highest"):
            return self.components.sample(key, count) * 1.0

    def probes(self, count: int) -> Float[Array, "count K D"]:
        """Draws with fixed noise, as constants. Components may have more even ones of their own."""
        own = getattr(self.components, "probes", None)
        return jax.lax.stop_gradient(own(count) if own else self.sample(jax.random.key(0), count))
