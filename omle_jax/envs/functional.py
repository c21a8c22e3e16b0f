"""A gymnax-style environment as a world: a round's episodes are one compiled program."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from omle_jax.core.batching import capacity_for, first_rows
from omle_jax.core.draws import pick
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.matching import policy_in
from omle_jax.core.policy import Policy
from omle_jax.envs.spaces import Space, observed, spec

_SMALLEST_BATCH = 128


class Functional:
    """`reset(key, params)` and `step(key, state, action, params)` must be pure functions."""

    def __init__(self, env: Any, params: Any = None) -> None:
        self.env, self.params = env, getattr(env, "default_params", None) if params is None else params
        self.actions = Space(env.action_space(self.params), "action")
        self.observations = observed(env.observation_space(self.params))
        limit = getattr(self.params, "max_steps_in_episode", None)
        self.spec = spec(self.actions, self.observations, None if limit is None else int(limit))
        self._play = eqx.filter_jit(self._batch)

    def play(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        played = self._play(policy, capacity_for(max(episodes, _SMALLEST_BATCH)), key)
        return jax.tree.map(lambda field: first_rows(field, episodes), played)

    def _batch(self, policy: Policy, episodes: int, key: PRNGKeyArray) -> Episodes:
        names = self.spec.names
        policy = policy_in(
            policy, names, self.actions.count, self.observations.count, self.observations.dimensions
        )
        seen, taken, paid, over, terminated = jax.vmap(lambda key: self._episode(policy, key))(
            jax.random.split(key, episodes)
        )
        lengths = jnp.where(over.any(1), over.argmax(1) + 1, policy.horizon)
        ended = terminated[jnp.arange(episodes), lengths - 1]
        return replace(
            Episodes.from_arrays(seen, taken, lengths=lengths, rewards=paid, terminated=ended), names=names
        )

    def _episode(self, policy: Policy, key: PRNGKeyArray) -> tuple[Array, ...]:
        def step(carry: tuple[Any, Array], inputs: tuple[Array, Array, Array]) -> tuple[Any, Any]:
            (state, node), (t, key, draw) = carry, inputs
            action = pick(policy.action_probs[t, node], draw)
            shown, state, reward, *flags, info = self.env.step(
                key, state, self.actions.value(action, jnp), self.params
            )
            terminated, over = jnp.asarray(flags[0], bool), jnp.any(jnp.array(flags))
            # Before version 1, gymnax has one flag for both terminated and truncated.
            if len(flags) == 1 and (limit := self.spec.horizon) is not None:
                terminated = info.get("terminated", terminated & (t + 1 < limit))
            # When an episode is over, `shown` already belongs to the next.
            final = (
                self.observations.position(info["final_observation"], jnp)
                if "final_observation" in info
                else (MISSING if self.observations.dimensions is None else jnp.nan)
            )
            seen = jnp.where(over, final, self.observations.position(shown, jnp))
            record = seen, action, jnp.asarray(reward, float), over, terminated
            return (state, policy.successors[t, node, action, slot(seen)]), record

        def slot(seen: Array) -> Array | int:
            if policy.regions is None:
                return MISSING if seen.ndim else seen
            return policy.regions.of_entry(entry).nearest(seen)

        keys = jax.random.split(key, policy.horizon + 2)
        shown, state = self.env.reset(keys[-1], self.params)
        first, draws = (
            self.observations.position(shown, jnp),
            jax.random.uniform(keys[-2], (policy.horizon + 1,)),
        )
        entry = pick(policy.entry_probs, draws[-1])
        node = policy.entries[entry, slot(first)]
        _, (seen, *rest) = jax.lax.scan(
            step, (state, node), (jnp.arange(policy.horizon), keys[:-2], draws[:-1])
        )
        return jnp.concatenate([first[None], seen]), *rest
