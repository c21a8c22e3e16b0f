"""The POMDP whose observations are vectors drawn from normal densities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.core.errors import InputError, as_numbers, is_traced, refuse_any
from omle_jax.core.limits import USE_FLOAT64, check_size
from omle_jax.core.origin import Origin, moved, origin_of_normals
from omle_jax.core.types import AnyArray, Numbers
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.parts import with_each_part
from omle_jax.models.pomdp import POMDP


class GaussianPOMDP(POMDP):
    """Build it with `from_probs`. Its `emission` holds each state's weights on the components."""

    @classmethod
    def from_probs(  # type: ignore[override]
        cls,
        start: Numbers,
        transition: Numbers,
        means: Numbers,
        covariances: Numbers,
        *,
        weights: Numbers | None = None,
        stationary: bool = True,
        column_names: Sequence[str] | None = None,
        **rest: Any,
    ) -> "GaussianPOMDP":
        """A model from probabilities and moments, which are checked unless they are traced.

        Args:
            start: [S].
            transition: [A, S, S].
            means: [S, D], or [K, D] for K components that the states share.
            covariances: [S, D, D], or [S, D] for the variances of diagonal ones; with components, K for S.
            weights: [S, K], each state's mixture of the components. It has the shapes of a POMDP's emission.
            stationary: False gives the tables a leading step axis. The moments may have one too, H + 1 long.
            column_names: of the D coordinates, by which they are matched to a log's.
            **rest: the other arguments of `POMDP.from_probs`, but for `reward`.
        """
        for name in {"emission", "density"} & set(rest):
            raise InputError(f"a GaussianPOMDP has no argument {name}: give means, covariances and weights")
        means, covariances = as_numbers("means", means), as_numbers("covariances", covariances)
        is_by_step = not stationary and weights is None and means.ndim == 3
        _check_moments(means, covariances, is_by_step)
        if is_by_step:
            steps, states, dimensions = means.shape
            check_size("the weights of the components", steps, states, steps * states)
            weights = np.eye(steps * states, dtype=np.float32).reshape(steps, states, -1)
            means = means.reshape(-1, dimensions)
            covariances = covariances.reshape(-1, *covariances.shape[2:])
        origin = None if is_traced(means, covariances) else _origin(means, covariances)
        model = super().from_probs(
            start,
            transition,
            weights,
            density=Gaussians.of(
                jnp.asarray(moved(means * 1.0, None, origin)), jnp.asarray(covariances * 1.0)
            ),
            stationary=stationary,
            column_names=column_names,
            **rest,
        )
        return with_origin(model, origin)

    @property
    def means(self) -> AnyArray:
        """[K, D], in float64 if float32 would blur them. Those given for each step come step after step."""
        return moved(self.density.means, self.names.origin, None)

    @property
    def covariances(self) -> Array:
        """[K, D, D], even if they are diagonal."""
        return self.density.covariances


def with_origin(model: Any, origin: Origin | None) -> Any:
    """The model with its densities read as measured from this origin."""
    return (
        model if origin == model.names.origin else replace(model, names=model.names._replace(origin=origin))
    )


def measured_from(model: POMDP, origin: Origin | None) -> POMDP:
    """The same model, with its normal densities held relative to another origin."""

    def shifted(span: slice, part: Any) -> Any:
        if not isinstance(part, Gaussians):
            return part
        ends = (
            each and each.reordered(list(range(len(each.point))[span]))
            for each in (model.names.origin, origin)
        )
        return replace(part, means=jnp.asarray(moved(part.means, *ends), part.means.dtype))

    return with_origin(replace(model, density=with_each_part(model.density, shifted)), origin)


def _origin(means: np.ndarray, covariances: np.ndarray) -> Origin | None:
    variances = covariances if covariances.ndim == 2 else np.diagonal(covariances, axis1=1, axis2=2)
    origin = origin_of_normals(means.astype(float), deviations := np.sqrt(variances, dtype=float))
    held = moved(means * 1.0, None, origin)
    is_blurred = np.abs(held - held.astype(jnp.result_type(float))) > deviations / 4
    refuse_any("means", means, is_blurred, f"is {{}}, too far from the others for float32: {USE_FLOAT64}")
    return origin


def _check_moments(means: AnyArray, covariances: AnyArray, is_by_step: bool) -> None:
    if means.ndim != 2 + is_by_step or not means.size:
        raise InputError(f"means must have shape [states, dimensions], not {list(means.shape)}")
    full = (*means.shape, means.shape[-1])
    if covariances.shape not in (full, means.shape):
        raise InputError(
            f"covariances must have shape {list(full)}, or {list(means.shape)} for the variances of diagonal"
            f" ones, not {list(covariances.shape)}"
        )
    if is_traced(means, covariances):
        return
    for name, moments in (("means", means), ("covariances", covariances)):
        refuse_any(name, moments, ~np.isfinite(moments), "is {}: moments must be finite")
    variances = np.diagonal(covariances, axis1=-2, axis2=-1) if covariances.shape == full else covariances
    refuse_any("the variances", variances, variances <= 0, "is {}: a variance must be positive")
    if covariances.shape == full:
        correlations = covariances / np.sqrt(variances)[..., None] / np.sqrt(variances)[..., None, :]
        is_lopsided = np.abs(correlations - np.swapaxes(correlations, -1, -2)) > 1e-4
        refuse_any("covariances", covariances, is_lopsided, "is {}, and its mirror image is not")
        least = np.linalg.eigvalsh(correlations)[..., 0]
        refuse_any(
            "covariances", least, least <= 0, "is not positive definite: scaled, it has the eigenvalue {}"
        )
