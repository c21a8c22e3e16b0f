"""The parts from which a `MixedPOMDP` draws the columns of its observations."""

from omle_jax.models.parts import categorical, normal, poisson

__all__ = ["categorical", "normal", "poisson"]
