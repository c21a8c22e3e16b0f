"""Random choices, on the host and on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.errors import check_key


def generator(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(check_key(key))))


def pick(probs: Any, draw: Any) -> Any:
    """Invert the distribution function at `draw`. An outcome of probability zero is never picked."""
    xp: Any = np if isinstance(probs, np.ndarray) else jnp
    cumulative, possible = xp.cumsum(probs), probs > 0
    return ((cumulative >= draw * (cumulative * possible).max()) & possible).argmax().astype(np.int32)
