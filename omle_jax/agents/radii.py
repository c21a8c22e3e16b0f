"""Radii: the rules for β. That of a set of likely models is in nats."""

import math
from typing import Any, ClassVar, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from omle_jax.core.errors import array_module, check_probability, check_traceable, is_traced
from omle_jax.core.tracing import as_leaf, static
from omle_jax.core.types import Integer, Scalar

__all__ = ["Fixed", "Logarithmic", "OperatorRadius", "Sequential", "Theorem", "Wilks"]


class Evidence(NamedTuple):
    """What a radius may depend on. The first four are traced.

    Attributes:
        episodes: how many there are so far.
        log_likelihood: L*, the fit's.
        forecast: the sum of their log-likelihoods, each by the smoothed fit before its round. It is None
            unless the radius has a true attribute `needs_forecast`.
        parameters: the free ones of the model class, whose sizes follow.
    """

    episodes: Int[Array, ""]
    log_likelihood: Float[Array, ""]
    forecast: Any
    parameters: Scalar
    states: int
    actions: int
    observations: int
    horizon: int


class Radius(Protocol):
    """A pure function that gives β. It runs under `jit`."""

    def __call__(self, evidence: Evidence) -> Scalar: ...


class Fixed(eqx.Module):
    """The same `beta` in every round."""

    beta: Scalar = eqx.field(converter=as_leaf)

    def __check_init__(self) -> None:
        check_traceable("beta", self.beta)

    def __call__(self, evidence: Evidence) -> Scalar:
        return self.beta


@static
class Logarithmic:
    """ln(K / `episodes`) after K episodes, and at least `least`.

    It grows as the theorem's does: a fixed β lets an unlucky start exclude the best policy for good.
    """

    least: float = 1.0
    episodes: float = 16

    # Tables for each step fit so much noise that this radius also holds around the merged fit.
    forgives_merging: ClassVar[bool] = True

    def __call__(self, evidence: Evidence) -> Scalar:
        return self.after(evidence.episodes)

    def after(self, episodes: Integer) -> Scalar:
        xp = array_module(episodes)
        return xp.log(xp.maximum(episodes / self.episodes, math.exp(self.least)))


class _AtLevel(eqx.Module):
    delta: Scalar = eqx.field(converter=as_leaf, default=0.05)

    def __check_init__(self) -> None:
        if not is_traced(self.delta):
            check_probability("delta", self.delta)


class Theorem(_AtLevel):
    """That of Liu et al. (2022, arXiv:2204.08967), with its unstated constant at 1 and `delta` as δ."""

    def __call__(self, evidence: Evidence) -> Array:
        *_, states, actions, observations, horizon = evidence
        steps, episodes = horizon + 1, jnp.maximum(evidence.episodes, 1)
        parameters = float(steps * (states**2 * actions + states * observations))
        return parameters * jnp.log(float(states * actions * observations * steps) * episodes) + jnp.log(
            episodes / self.delta
        )


class Wilks(_AtLevel):
    """Half the 1 - `delta` quantile of χ², with a degree for each free parameter (Wilks 1938)."""

    def __call__(self, evidence: Evidence) -> Array:
        shape = jnp.maximum(evidence.parameters, 1) / 2

        def bisect(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            is_below = jax.scipy.special.gammaincc(shape, middle := (ends[0] + ends[1]) / 2) > self.delta
            return jnp.where(is_below, middle, ends[0]), jnp.where(is_below, ends[1], middle)

        return jax.lax.fori_loop(0, 40, bisect, (0 * shape, 2 * (shape - jnp.log(self.delta))))[1]


class Sequential(_AtLevel):
    """Keeps the models at least `delta` times as likely as forecasts made before each episode.

    That ratio is a martingale under the truth, so by Ville's inequality the truth is ever lost with
    probability δ at most (Wasserman, Ramdas and Balakrishnan 2020). The set always keeps the fit.
    """

    needs_forecast: ClassVar[bool] = True

    def __call__(self, evidence: Evidence) -> Array:
        return jax.nn.relu(evidence.log_likelihood - evidence.forecast - jnp.log(self.delta))


class OperatorRadius(eqx.Module):
    """OOM-UCB's `gamma`² ln K, which bounds a squared misfit for each episode counted."""

    gamma: Scalar = eqx.field(converter=as_leaf, default=0.5)

    def __call__(self, evidence: Evidence) -> Array:
        return self.gamma**2 * jnp.log(evidence.episodes + 2)
