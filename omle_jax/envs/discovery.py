"""Whether a simulator's observations recur, so that each can be a symbol whatever its space."""

import math
from collections import Counter
from collections.abc import Hashable

import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.labels import Labels, fingerprint, label_of
from omle_jax.core.limits import MAX_DIMENSIONS
from omle_jax.envs.host import Host
from omle_jax.envs.spaces import MOST_DEFAULT_STATES, count_of, leaves_of

_PROBED = 2000  # observations
_LONGEST_EPISODE = 100  # so that the probe has many to compare
_MOST_NOVELTY = 0.25
# What is still worth learning from, where observations do not recur.
_MOST_LISTED = 1000  # values of a discrete space
_MOST_INTEGERS = 64  # in a vector; more are the codes of a grid or the pixels of an image


def discovered(host: Host) -> Labels | None:
    """One of the labels of an open vocabulary, or None if the space is best taken as it is declared."""
    if (count := count_of(host.observation_space)) <= MOST_DEFAULT_STATES:
        return None
    novelty = _novelty(spare := host.spare())
    if novelty <= _MOST_NOVELTY:
        return (label_of(spare.reset(0)),)
    if count <= _MOST_LISTED or _is_measured(host.observation_space):
        return None
    raise InputError(
        f"this task has too many distinct observations: in random play, {novelty:.0%} of them were seen in"
        " no other episode, and they are not a short vector of measurements either. Wrap the environment so"
        " that it shows fewer"
    )


def _novelty(host: Host) -> float:
    """The share of observations that no other episode shows: Good and Turing's chance of a new one."""
    rng, steps = np.random.default_rng(0), min(host.horizon or _LONGEST_EPISODE, _LONGEST_EPISODE)
    times: Counter[Hashable] = Counter()
    episodes: Counter[Hashable] = Counter()
    total = 0
    while total < _PROBED:
        seen = [hash(fingerprint(shown)) for shown in host.random_episode(rng, steps)]  # images are large
        times.update(seen)
        episodes.update(set(seen))
        total += len(seen)
    return sum(times[key] for key in times if episodes[key] == 1) / total


def _is_measured(space: object) -> bool:
    boxes = [part for part in leaves_of(space) if hasattr(part, "low")]
    has_reals = any(np.dtype(box.dtype).kind == "f" for box in boxes)
    return 0 < sum(math.prod(box.shape) for box in boxes) <= (MAX_DIMENSIONS if has_reals else _MOST_INTEGERS)
