"""The parts of an observation: a density for each of its columns, which are independent given the component.

A part is any `Components` module. Its `kind`, if it has one, is that of its columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from omle_jax.core.errors import InputError, as_numbers, check_distributions, is_traced, refuse_any
from omle_jax.core.labels import Labels, checked_labels, or_numbers
from omle_jax.core.limits import MAX_COUNT, USE_FLOAT64
from omle_jax.core.types import Numbers
from omle_jax.core.variables import COUNT, MEASUREMENT, Kind, Variables
from omle_jax.inference.columns import Columns
from omle_jax.inference.density import Components
from omle_jax.inference.tables import EXACT
from omle_jax.models.gaussians import Gaussians

_STIRLING = 16  # the count from which the series is exact to float64
_DRAWS = 2**12  # for the moments of a density that has no formula for them


class Categorical(eqx.Module):
    """One column of labels. An exact zero is a false entry of `support`."""

    logits: Float[Array, "K L"]
    support: Bool[Array, "K L"]
    kind: Labels = eqx.field(static=True)

    takes_gaps = True

    @property
    def probs(self) -> Float[Array, "K L"]:
        return jax.nn.softmax(self.logits, where=self.support)

    def log_density(self, points: Float[Array, "n 1"]) -> Float[Array, "n K"]:
        labels, logs = (
            jnp.nan_to_num(points[:, 0], nan=-1),
            jax.nn.log_softmax(self.logits, where=self.support),
        )
        found, is_held = (
            Columns.look_up(table, labels.astype(jnp.int32))
            for table in (jnp.where(self.support, logs, 0), self.support.astype(logs.dtype))
        )
        return jnp.where(labels < 0, 0, jnp.where(is_held > 0, found, -jnp.inf)).T

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count K 1"]:
        draws = jax.random.uniform(key, (count, 1, 1), self.logits.dtype)
        running = self.probs.cumsum(1)
        return jnp.sum(running <= draws * running[:, -1:], axis=2, keepdims=True).astype(draws.dtype)

    def moments(self) -> tuple[Array, Array]:
        return self.probs, self.probs * (1 - self.probs)

    def log_overlaps(self) -> Float[Array, "K K"]:
        return jnp.log(jnp.dot(self.probs, self.probs.T, precision=EXACT) + 1e-30)


class Poisson(eqx.Module):
    """One column of counts."""

    log_rates: Float[Array, " K"]

    kind = COUNT
    takes_gaps = True

    @property
    def rates(self) -> Float[Array, " K"]:
        return jnp.exp(self.log_rates)

    def log_density(self, points: Float[Array, "n 1"]) -> Float[Array, "n K"]:
        """As the likeliest rate's and a deviance, since the usual three terms cancel for a large count."""
        x, log_rates = jnp.where(points[:, 0] > 0, points[:, 0], 1), self.log_rates[:, None]
        small, gap = jnp.minimum(x, _STIRLING), log_rates - jnp.log(x)
        series = (
            jnp.log(2 * np.pi * x) / 2 + (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / x**2) / x**2) / x**2) / x
        )
        peak = jnp.where(x < _STIRLING, small * jnp.log(small) - small - jax.lax.lgamma(small + 1), -series)
        logs = jnp.where(points[:, 0] > 0, peak - x * (jnp.expm1(gap) - gap), -jnp.exp(log_rates))
        return jnp.where(jnp.isnan(points[:, 0]), 0, logs).T

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count K 1"]:
        rates = jax.lax.stop_gradient(self.rates)[:, None]
        return jax.random.poisson(key, rates, (count, *rates.shape)).astype(rates.dtype)

    def moments(self) -> tuple[Array, Array]:
        return self.rates[:, None], self.rates[:, None]

    def log_overlaps(self) -> Float[Array, "K K"]:
        roots = jnp.exp(self.log_rates / 2)
        return jnp.log(jax.scipy.special.i0e(2 * roots[:, None] * roots)) - (roots[:, None] - roots) ** 2


class Parts(eqx.Module):
    """The product of some parts, each over the next `widths` columns."""

    parts: tuple[Any, ...]
    widths: tuple[int, ...] = eqx.field(static=True)

    takes_gaps = True

    def spans(self) -> Iterator[tuple[slice, Any]]:
        for end, width, part in zip(np.cumsum(self.widths).tolist(), self.widths, self.parts, strict=True):
            yield slice(end - width, end), part

    def log_density(self, points: Float[Array, "n D"]) -> Float[Array, "n K"]:
        def of(part: Components, own: Array) -> Array:
            if getattr(part, "takes_gaps", False):
                return part.log_density(own)
            seen = ~jnp.isnan(own).any(1, keepdims=True)  # a point in its domain stands in for the others
            return jnp.where(
                seen, part.log_density(jnp.where(seen, own, jnp.nan_to_num(own[seen.argmax()], nan=1))), 0
            )

        return sum(of(part, points[:, span]) for span, part in self.spans())  # type: ignore[return-value]

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count K D"]:
        keys = jax.random.split(key, len(self.parts))
        return jnp.concatenate(
            [part.sample(own, count) * 1.0 for part, own in zip(self.parts, keys, strict=True)], -1
        )

    def refuse_other_kinds(self, points: Float[np.ndarray, "... D"], names: Labels | None) -> None:
        for span, part in self.spans():
            own, column, kind = (
                points[..., span],
                or_numbers(names, points.shape[-1])[span.start],
                kind_of(part),
            )
            if not getattr(part, "takes_gaps", False):
                gaps = np.isnan(own) & ~np.isnan(own).all(-1, keepdims=True)
                refuse_any(
                    f"{column!r} of observations", own, gaps, "is {}, but its part needs all columns or none"
                )
            if kind != MEASUREMENT:
                most = MAX_COUNT if kind == COUNT else len(kind) - 1
                is_wrong = ((own < 0) | (own > most) | (own % 1 > 0)).any(-1)
                complaint = f"is {{}}: use whole numbers from 0 to {most:,}"
                refuse_any(f"{column!r} of observations", own[..., 0], is_wrong, complaint)


def categorical(probs: Numbers, labels: Sequence[object] | None = None) -> Categorical:
    """A column of labels, with their probabilities [S, L] in each state. By default they are 0 to L - 1."""
    if (table := as_numbers("probs", probs)).ndim != 2 or not table.size:
        raise InputError(f"probs must have shape [states, labels], not {list(table.shape)}")
    table = jnp.asarray(check_distributions("probs", table), float)
    named = or_numbers(checked_labels("labels", labels, table.shape[1]), table.shape[1])
    return Categorical(jnp.log(jnp.where(table > 0, table, 1)), table > 0, named)


def poisson(rates: Numbers) -> Poisson:
    """A column of counts, with their mean [S] in each state."""
    return Poisson(jnp.log(_by_state("rates", rates, is_positive=True)))


def normal(means: Numbers, deviations: Numbers) -> Gaussians:
    """A column of measurements, with their mean [S] and standard deviation [S] in each state."""
    centres, scales = _by_state("means", means), _by_state("deviations", deviations, is_positive=True)
    if centres.shape != scales.shape:
        raise InputError(f"there are {len(centres)} means, but {len(scales)} deviations")
    if not is_traced(centres, scales):
        blurred = np.abs(np.asarray(centres)) * np.finfo(centres.dtype).eps > np.asarray(scales) / 4
        refuse_any(
            "means", np.asarray(centres), blurred, f"is {{}}, too far from zero for float32: {USE_FLOAT64}"
        )
    return Gaussians(centres[:, None], jnp.log(scales)[:, None], None)


def _by_state(name: str, values: Numbers, is_positive: bool = False) -> Array:
    if (array := as_numbers(name, values)).ndim != 1 or not array.size:
        raise InputError(f"{name} must have one number for each state, not the shape {list(array.shape)}")
    if not is_traced(array):
        is_wrong = ~np.isfinite(array) | (is_positive & (array <= 0))
        refuse_any(name, array, is_wrong, f"is {{}}: use {'positive' if is_positive else 'finite'} numbers")
    return jnp.asarray(array, float)


def kind_of(part: Components) -> Kind:
    return getattr(part, "kind", MEASUREMENT)


def spans_of(density: Any) -> list[tuple[slice, Any]]:
    """The columns of each part of any model's density, with that part."""
    return (
        list(density.spans())
        if isinstance(density, Parts)
        else [(slice(None), density)] * (density is not None)
    )


def are_built_in(density: Any) -> bool:
    """Whether EM fits every part, and each of its arrays has a row for each component."""
    return all(isinstance(part, Gaussians | Categorical | Poisson) for _, part in spans_of(density))


def normal_spans(density: Any) -> list[tuple[slice, Gaussians]]:
    return [(span, part) for span, part in spans_of(density) if isinstance(part, Gaussians)]


def with_each_part(density: Any, change: Any) -> Any:
    """With `change(columns, part)` in place of each part."""
    parts = tuple(change(*each) for each in spans_of(density))
    return replace(density, parts=parts) if isinstance(density, Parts) else parts[0]


def moments_of(density: Any) -> tuple[Float[Array, "K F"], Float[Array, "K F"]]:
    """Each component's mean and variance of each feature."""

    def sampled(part: Components) -> tuple[Array, Array]:
        drawn = part.sample(jax.random.key(0), _DRAWS) * 1.0
        drawn = Variables(("",) * drawn.shape[2], (kind_of(part),) * drawn.shape[2]).expanded(drawn)
        return drawn.mean(0), drawn.var(0)

    each = (part.moments() if are_built_in(part) else sampled(part) for _, part in spans_of(density))
    return tuple(map(jnp.hstack, zip(*each, strict=True)))  # type: ignore[return-value]


def standard_parts(variables: Variables, normal_of: Any, count: int) -> Parts:
    """Even parts for these columns. Neighbouring measurements share one, which is `normal_of(width)`."""
    parts: list[Any] = []
    widths: list[int] = []
    for at, kind in enumerate(variables.kinds):
        if kind == MEASUREMENT and variables.kinds[at - 1 : at] == (MEASUREMENT,):
            widths[-1] += 1
            parts[-1] = normal_of(widths[-1])
            continue
        widths.append(1)
        if isinstance(kind, str):
            parts.append(poisson(np.ones(count)) if kind == COUNT else normal_of(1))
        else:
            parts.append(categorical(np.full((count, len(kind)), 1 / len(kind)), kind))
    return Parts(tuple(parts), tuple(widths))
