"""What a planner gives."""

from dataclasses import dataclass, field

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.policy import Policy


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A policy, a value that it earns at least, and a value that no policy can exceed. It is a pytree.

    The two numbers are floats, or with `beliefs=` JAX scalars. With a horizon the first is exact. Without
    one, the plan also has the alpha vector and the action of each of the policy's nodes.
    """

    policy: Policy = field(repr=False)
    value: float
    upper_bound: float
    alpha_vectors: Float[np.ndarray, "K S"] | None = field(default=None, repr=False)
    alpha_actions: Int[np.ndarray, " K"] | None = field(default=None, repr=False)
