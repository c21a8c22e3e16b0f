"""A simulator as a world, played one step at a time on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import refuse_traced
from omle_jax.core.labels import Labels
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy, as_policy
from omle_jax.envs.host import Host
from omle_jax.envs.readers import Declared, Discovered
from omle_jax.envs.spaces import observed, open_spec, spec
from omle_jax.envs.walker import Walker


class Stepped:
    """The episodes record the action chosen, even where a mask made another stand in for it.

    The learner then finds out that the two act alike, and does not stay optimistic about one never tried.
    With some `discovered` labels, every observation is a label, and its space does not count.
    """

    def __init__(self, host: Host, discovered: Labels | None = None) -> None:
        self.host = host
        if discovered is None:
            self.spec = spec(host.actions, observed(host.observation_space), host.horizon)
        else:
            self.spec = open_spec(host.actions, discovered, host.horizon)

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        refuse_traced("a Gymnasium or dm_env environment", policy, key)
        policy, space = jax.device_get(as_policy(policy)), self.host.observation_space
        reader = Discovered(self.spec, policy) if self.spec.is_open else Declared(space, self.spec, policy)
        walker, rng = Walker(jax.device_get(reader.policy.by_position())), generator(key)
        steps = policy.steps_within(self.spec.horizon)
        played = (self._episode(walker, reader, steps, rng) for _ in range(episodes))
        seen, taken, paid, ended = zip(*played, strict=True)
        lengths, ends = np.array([len(row) for row in taken]), np.array(ended)
        arrays = _padded(seen), _padded(taken)
        data = Episodes.from_arrays(*arrays, lengths=lengths, rewards=_padded(paid), terminated=ends)
        return reader.named(data)

    def _episode(
        self, walker: Walker, reader: Declared | Discovered, steps: int, rng: np.random.Generator
    ) -> tuple[list[Any], list[int], list[float], bool]:
        recorded, given = reader.read(self.host.reset(int(rng.integers(2**31))))
        seen, taken, paid, terminated = [recorded], [], [], False
        walker.start(given, int(rng.integers(2**31)))
        for _ in range(steps):
            taken.append(action := walker.act())
            shown, reward, terminated, truncated = self.host.step(action)
            recorded, given = reader.read(shown)
            seen.append(recorded)
            paid.append(reward)
            if terminated or truncated:
                break
            walker.update(action, given)
        return seen, taken, paid, terminated


def _padded(rows: Sequence[list[Any]]) -> np.ndarray:
    """`Episodes.from_lists` would look at every entry, which takes as long as playing it."""
    check_size("the episodes", *(shape := (len(rows), max(map(len, rows)), *np.shape(rows[0][0]))))
    padded = np.zeros(shape)
    for at, row in enumerate(rows):
        padded[at, : len(row)] = row
    return padded
