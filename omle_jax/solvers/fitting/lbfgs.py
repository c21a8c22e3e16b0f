"""L-BFGS as a state that its caller advances, with one evaluation a step.

A failed step is retried shorter by the next. Optax's line searches would make every start under `vmap` wait
for the slowest.
"""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array

_SUFFICIENT_DECREASE = 1e-4
_DIRECTIONS = optax.scale_by_lbfgs()


class LBFGS(NamedTuple):
    point: Array  # the best so far
    loss: Array
    direction: Array
    derivative: Array  # along the direction
    length: Array
    memory: optax.OptState

    @classmethod
    def at(cls, point: Array) -> "LBFGS":
        zero = jnp.zeros((), point.dtype)
        return cls(point, zero + jnp.inf, jnp.zeros_like(point), zero, zero, _DIRECTIONS.init(point))

    @property
    def trial(self) -> Array:
        """The point to evaluate next."""
        return self.point - self.length * self.direction

    @property
    def promise(self) -> Array:
        """What the next step would gain if the loss were linear."""
        return jnp.where(jnp.isfinite(self.loss), self.length * self.derivative, jnp.inf)

    def given(self, loss: Array, gradient: Array) -> "LBFGS":
        """The next state, given the loss and its gradient at `trial`."""
        direction, memory = _DIRECTIONS.update(gradient, self.memory, self.trial)
        direction = jnp.where(jnp.sum(direction * gradient) > 0, direction, gradient)
        derivative = jnp.sum(direction * gradient)
        moved = LBFGS(self.trial, loss, direction, derivative, jnp.ones_like(loss), memory)
        improved = jnp.isfinite(derivative) & (
            loss < self.loss - _SUFFICIENT_DECREASE * self.length * self.derivative
        )
        return optax.tree.where(improved, moved, self._replace(length=self.length / 4))
