"""Choosing the number of hidden states."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count, check_key, check_number, refuse_traced
from omle_jax.core.ragged import by_episode, with_weights
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.solvers.fitting.fit import Fit, fit

_MOST_SIZES = 100


@dataclass(frozen=True)
class Comparison:
    """By number of states: the fit to all episodes, and the held-out log-likelihood of a fit to the rest."""

    fits: dict[int, Fit]
    held_out: dict[int, float]  # empty if nothing was held out

    @property
    def by_bic(self) -> int:
        return min(self.fits, key=lambda states: self.fits[states].bic)

    @property
    def by_held_out(self) -> int | None:
        return max(self.held_out, key=self.held_out.__getitem__, default=None)

    @property
    def notes(self) -> tuple[str, ...]:
        if len(self.fits) < 2 or self.by_bic < max(self.fits):
            return ()
        return (f"BIC is least at {self.by_bic} states, the most that were tried: more may do better",)


def compare_states(
    data: Episodes,
    states: Iterable[int],
    *,
    key: PRNGKeyArray,
    held_out: float = 0.25,
    on_fit: Callable[[int], None] | None = None,
    **options: Any,
) -> Comparison:
    """Fit each number of states, and score it by BIC and on episodes that a second fit did not see.

    Args:
        data: the episodes.
        states: the numbers to try, such as `range(1, 7)`.
        key: the source of the split and of the restarts.
        held_out: the share of the episodes to hold out. 0, or a single episode, skips the second fit.
        on_fit: called with each number of states when it is done.
        **options: for `fit`.
    """
    refuse_traced("compare_states", data, key, advice=", or call fit for each number")
    sizes = list(itertools.islice(states, _MOST_SIZES + 1)) if isinstance(states, Iterable) else []
    if not 0 < len(sizes) <= _MOST_SIZES:
        raise InputError(f"states must list 1 to {_MOST_SIZES} numbers of states, such as range(1, 7)")
    weights = np.asarray(by_episode(lambda group: group.weights, data))
    test = _held_out_weights(weights, check_number("held_out", held_out, 0, 0.9), check_key(key))
    result = Comparison({}, {})
    for size in sorted({check_count("states", size) for size in sizes}):
        result.fits[size] = fit(data, size, key=key, **options)
        if test.any():
            # Zero weights keep the labels, the rewards and the compiled shapes of the whole log.
            model = fit(with_weights(data, weights - test), size, key=key, **options).model
            result.held_out[size] = float(
                np.asarray(log_likelihood(model, data), float)[test > 0] @ test[test > 0]
            )
        if on_fit is not None:
            on_fit(size)
    return result


def _held_out_weights(weights: np.ndarray, share: float, key: PRNGKeyArray) -> np.ndarray:
    """A whole-number weight counts separate episodes, which may fall on both sides."""
    rng = generator(key)
    are_counts = np.all(weights % 1 == 0) and weights.sum() < 1e9
    copies = weights.astype(int) if are_counts else (weights > 0).astype(int)
    size = min(int(np.ceil(share * copies.sum())), max(copies.sum() - 1, 0))
    return rng.multivariate_hypergeometric(copies, size) * np.where(are_counts, 1, weights)
