"""Covariates' effects on the start and on the transitions, by multinomial logit."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError, array_module, is_traced, suggest
from omle_jax.core.variables import Variables


class Effects(eqx.Module):
    """A *term* is a feature of the covariates. Its distance from `centre` times its row adds to logits.

    In `Tables`, the centre is where their probabilities hold, and `unshifted` repeats their start and
    transition for the normalisers. So the gradient by the tables' own logarithms is the expected counts.
    """

    start: Float[Array, "terms S"]
    transition: Float[Array, "terms A S S"]
    centre: Float[Array, " F"]
    given: Float[Array, " F"] | None  # the features that a user chose with `at`
    start_terms: tuple[int, ...] = eqx.field(static=True)
    transition_terms: tuple[int, ...] = eqx.field(static=True)
    unshifted: tuple[Array, Array] | None = None

    def distances(self, features: Float[Array, "... F"]) -> tuple[Array, Array]:
        """[..., terms], of the start's terms and of the transitions'."""
        away = features.astype(self.centre.dtype) - jax.lax.stop_gradient(self.centre)
        return tuple(away[..., jnp.array(terms, int)] for terms in (self.start_terms, self.transition_terms))  # type: ignore[return-value]

    def shifts(self, features: Float[Array, " F"]) -> tuple[Float[Array, " S"], Float[Array, "A S S"]]:
        first, later = self.distances(features)
        with jax.default_matmul_precision("highest"):
            return first @ self.start, jnp.tensordot(later, self.transition, 1)

    def shifted(self, logits: Any, features: Float[Array, " F"]) -> Any:
        """`Distributions` of logits."""
        start, transition = self.shifts(features)
        return logits._replace(start=logits.start + start, transition=logits.transition + transition)

    def in_tables(self, start: Array, transition: Array) -> "Effects":
        centre = self.centre if self.given is None else self.given
        return dataclasses.replace(self, centre=centre, unshifted=(start, transition))

    def reordered(self, order: Any) -> "Effects":
        moved = self.transition[..., order, :][..., order]
        return dataclasses.replace(self, start=self.start[:, order], transition=moved)


def features_at(covariates: Variables, values: Mapping[str, Any]) -> Float[Array, " F"]:
    """Of a user's value for each covariate."""
    if not hasattr(values, "keys"):
        raise InputError(f"give the covariates as a dict, such as {{{covariates.names[0]!r}: ...}}")
    for name in map(str, values.keys() if isinstance(values, Mapping) else ()):  # a frame's row may have more
        if name.casefold() not in map(str.casefold, covariates.names):
            raise InputError(f"the model has no covariate {name!r}; {suggest(name, covariates.names)}")
    point = covariates.point(values, "the model")
    for name, number in () if is_traced(point) else zip(covariates.names, point, strict=True):
        if not array_module(number).isfinite(number):
            raise InputError(f"give a value for each covariate: {name!r} has none")
    return jnp.asarray(covariates.expanded(point), float)


def not_given(what: str, covariates: Variables | None) -> InputError:
    names = covariates.names if covariates else ()
    return InputError(
        f"{what} needs values for the model's covariates, {', '.join(names)}: give one value of each with"
        " at({...}) on the model or the fit, or with --at NAME=VALUE"
    )
