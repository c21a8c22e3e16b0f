"""A policy graph with fewer nodes and the same behaviour, for a search that values it a thousand times."""

import jax
import numpy as np

from omle_jax.core.batching import capacity_for
from omle_jax.core.policy import Policy

_LEAST_WIDTH = 8


def without_twins(policy: Policy) -> Policy:
    """The nodes that act alike from their step on become one, as all but a few of a reactive policy do.

    The width is rounded up, so that similar policies share a compilation.
    """
    layers: list[tuple[np.ndarray, np.ndarray]] = []
    merged: np.ndarray = np.zeros(policy.action_probs.shape[1], int)
    for probs, successors in zip(policy.action_probs[::-1], policy.successors[::-1], strict=True):
        successors = merged[successors] * (probs[..., None] != 0)
        behaviour = np.column_stack([probs, successors.reshape(len(probs), -1)])
        _, firsts, merged = np.unique(behaviour, axis=0, return_index=True, return_inverse=True)
        layers.append((probs[firsts], successors[firsts].astype(np.int32)))
    nodes = np.arange(capacity_for(max(_LEAST_WIDTH, *(len(probs) for probs, _ in layers))))
    probs, successors = (
        np.array([x[nodes % len(x)] for x in each]) for each in zip(*layers[::-1], strict=True)
    )
    arrays = probs, successors, merged[policy.entries].astype(np.int32), policy.entry_probs
    return Policy(*jax.device_put(arrays), discount=policy.discount)
