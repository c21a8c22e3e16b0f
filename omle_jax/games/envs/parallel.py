"""A PettingZoo parallel environment as a world, played one step at a time on the host."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from omle_jax.core.draws import generator, pick
from omle_jax.core.episodes import MISSING
from omle_jax.core.errors import InputError
from omle_jax.core.labels import Names
from omle_jax.core.limits import MAX_LABELS
from omle_jax.core.spec import Spec
from omle_jax.core.types import Integer
from omle_jax.envs.spaces import MOST_DEFAULT_STATES, Space
from omle_jax.games.forms.controllers import Controller
from omle_jax.games.forms.play import Player, Plays, as_controllers
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.seats import Seat, action_counts, observation_counts
from omle_jax.games.learning.spec import MarkovSpec

_MASK, _UNMASKED = "action_mask", "observation"


class Parallel:
    """An agent that is not in play sees its last observation again, and its actions do nothing.

    As for Gymnasium, the episodes record the action chosen, even where a mask made another stand in for it.
    """

    def __init__(self, env: Any) -> None:
        if hasattr(env, "agent_iter"):
            raise InputError("env takes turns, and a parallel one is needed: make it with parallel_env")
        self.env, self.agents = env, list(env.possible_agents)
        self.actions = [Space(env.action_space(agent), "action") for agent in self.agents]
        self.observations = [
            Space(_unmasked(env.observation_space(agent)), "observation") for agent in self.agents
        ]
        seats = tuple(
            Seat(str(agent), does.count, sees.count, Names(None, does.labels, sees.labels))
            for agent, does, sees in zip(self.agents, self.actions, self.observations, strict=True)
        )
        actions, observations = math.prod(action_counts(seats)), math.prod(observation_counts(seats))
        if max(actions, observations) > MAX_LABELS:
            raise InputError(
                f"the game has {actions:,} joint actions and {observations:,} joint observations;"
                f" the limit is {MAX_LABELS:,} of each"
            )
        joint = Spec(
            actions,
            observations,
            reward_range=(0.0, 1.0),
            states=observations if observations <= MOST_DEFAULT_STATES else None,
            horizon=getattr(getattr(env, "unwrapped", env), "max_cycles", None),
        )
        self.spec = MarkovSpec(seats, np.zeros((1, observations, len(seats))), joint)

    def play(self, policy: JointPolicy, episodes: int, key: PRNGKeyArray) -> Plays:
        seats, rng = self.spec.seats, generator(key)
        joint = as_controllers(policy, seats)
        drawn = (joint.members(joint.profiles[pick(joint.weights, rng.random())]) for _ in range(episodes))
        played = [self._episode(controllers, rng) for controllers in drawn]
        return Plays.of(seats, *map(np.array, zip(*played, strict=True)))

    def _episode(self, controllers: Sequence[Controller], rng: np.random.Generator) -> tuple[Any, ...]:
        shape = len(controllers[0].probs), len(self.agents)
        seen = np.full((shape[0] + 1, shape[1]), MISSING)
        taken = np.full(shape, MISSING)
        paid = np.zeros(shape)
        shown, infos = self.env.reset(seed=int(rng.integers(2**31)))
        seen[0], is_cut_off = self._positions(shown, np.zeros(shape[1], int)), False
        players = [Player(each, own[None], rng) for each, own in zip(controllers, seen[0], strict=True)]
        for step in range(shape[0]):
            taken[step] = [player.act()[0] for player in players]
            actions = {
                agent: self._action(space, action, shown.get(agent), infos.get(agent))
                for agent, space, action in zip(self.agents, self.actions, taken[step], strict=True)
                if agent in self.env.agents
            }
            shown, rewards, terminations, truncations, infos = self.env.step(actions)
            seen[step + 1] = self._positions(shown, seen[step])
            paid[step] = [rewards.get(agent, 0) for agent in self.agents]
            is_cut_off = any(cut and not terminations[agent] for agent, cut in truncations.items())
            if not self.env.agents:
                break
            for player, own in zip(players, seen[step + 1], strict=True):
                player.observe(own[None])
        if not np.isfinite(paid).all():
            raise InputError("the environment paid a reward that is not finite")
        return seen, taken, paid, not (self.env.agents or is_cut_off)

    def _action(self, space: Space, action: Integer, shown: PyTree, info: object) -> PyTree:
        for holder in (shown, info):
            # An agent that waits for its turn has a mask of zeros, and its action is ignored.
            if isinstance(holder, Mapping) and any(map(np.any, jax.tree.leaves(holder.get(_MASK)))):
                action = space.allowed(action, holder[_MASK])
        return space.plain_value(action)

    def _positions(self, shown: Mapping[Hashable, PyTree], before: np.ndarray) -> list[int]:
        def of(agent: Hashable, space: Space) -> int:
            if (position := space.position(_unmasked(shown[agent]))) == space.count:
                raise InputError(f"the environment showed {agent} {shown[agent]}, which is not in its space")
            return position

        each = zip(self.agents, self.observations, before, strict=True)
        return [of(agent, space) if agent in shown else last for agent, space, last in each]


def _unmasked(given: object) -> object:
    """An observation or its space, without the action mask that PettingZoo packs beside it."""
    return given[_UNMASKED] if isinstance(given, Mapping) and set(given) == {_MASK, _UNMASKED} else given
