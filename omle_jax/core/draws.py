"""Random choices, on the host and on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float, PRNGKeyArray

from omle_jax.core.errors import check_key, is_traced
from omle_jax.core.types import AnyArray, Integer, Scalar


def generator(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(check_key(key))))


def pick(probs: Float[AnyArray, "... K"], draw: ArrayLike) -> Any:
    """Invert the distributions [..., K] at the uniform draws [...]. Probability zero is never picked."""
    cumulative, possible = probs.cumsum(-1), probs > 0
    threshold = (draw * (cumulative * possible).max(-1))[..., None]
    return ((cumulative >= threshold) & possible).argmax(-1).astype(np.int32)


def uniform_at(seed: Integer, counter: Integer) -> Scalar:
    """A draw from [0, 1) for each counter, the same from Python's integers as from traced ones."""
    if not (isinstance(seed, int) and isinstance(counter, int)) and is_traced(seed, counter):
        seed, counter = (jnp.asarray(number).astype(jnp.uint32) for number in (seed, counter))
    return (_hashed(_hashed(counter + 1) ^ seed) >> 8) * 2.0**-24


def _hashed(word: Integer) -> Integer:
    """MurmurHash3's finaliser, in which each of 32 bits depends on all that went in."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        word ^= word >> shift
        word = word * factor % 2**32 if isinstance(word, int) else word * np.uint32(factor)
    return word ^ (word >> 16)
