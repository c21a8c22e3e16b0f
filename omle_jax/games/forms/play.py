"""Playing a joint policy in a game, on the host: its graphs change shape too often to be compiled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.draws import pick
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy, check_policy, game_horizon
from omle_jax.core.tracing import at_step
from omle_jax.games.forms.controllers import Controller, Controllers
from omle_jax.games.forms.policies import JointPolicy, Strategy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.seats import Seat, action_counts, digits, observation_counts
from omle_jax.games.forms.tree import GameTree
from omle_jax.inference.tables import tables_of
from omle_jax.models.sampling import Noise, StateWorld


class Plays(NamedTuple):
    """Episodes of a POMG, laid out as in `Episodes` with a last axis for the player."""

    observations: Int[np.ndarray, "N H+1 P"]
    actions: Int[np.ndarray, "N H P"]
    rewards: Float[np.ndarray, "N H P"]
    joint: Episodes  # the same in joint symbols and without rewards, for `log_likelihood` and `fit`

    @classmethod
    def of(cls, seats: Sequence[Seat], seen: Any, taken: Any, paid: Any, terminated: Any = None) -> "Plays":
        def joined(parts: np.ndarray, counts: tuple[int, ...]) -> np.ndarray:
            symbols = np.ravel_multi_index(tuple(np.moveaxis(parts, -1, 0)), counts, mode="clip")
            return np.where(parts[..., 0] < 0, MISSING, symbols)

        joint = Episodes.from_arrays(
            joined(seen, observation_counts(seats)),
            joined(taken, action_counts(seats)),
            lengths=np.sum(taken[..., 0] >= 0, axis=1),
            terminated=terminated,
        )
        return cls(seen, taken, paid, joint)


class Paths(NamedTuple):
    """Episodes of a game tree. The leaf tells all that happened, and pays in one step."""

    leaves: Int[np.ndarray, " N"]  # positions in the game's `payoffs`
    rewards: Float[np.ndarray, "N 1 P"]


def mean_returns(episodes: Plays | Paths, discount: float) -> list[float]:
    rewards = episodes.rewards.mean(0)
    return (discount ** np.arange(len(rewards)) @ rewards).tolist()


class Player:
    """One controller at work in a batch of episodes. It is shown its own observations and nothing else."""

    def __init__(self, controller: Controller, first: np.ndarray, rng: np.random.Generator) -> None:
        self.controller, self.rng, self.step = controller, rng, 0
        self.nodes = pick(controller.opening[first], rng.random(len(first)))

    def act(self) -> np.ndarray:
        self.taken = pick(self.controller.probs[self.step, self.nodes], self.rng.random(len(self.nodes)))
        return self.taken

    def observe(self, seen: np.ndarray) -> None:
        self.nodes = self.controller.successors[self.step, self.nodes, self.taken, seen]
        self.step += 1


def as_controllers(policy: JointPolicy, seats: Sequence[Seat]) -> JointPolicy:
    check_players(policy, len(seats))
    task = horizon_and_discount(policy, seats)
    repertoires = [Controllers(seat, *task) for seat in seats]
    return policy.mapped(lambda player, each: repertoires[player].strategy(each))


def horizon_and_discount(
    policy: JointPolicy, seats: Sequence[Seat], default: float = 1.0
) -> tuple[int, float]:
    """Those that all the players must share. `default` is the discount if no policy has one."""
    if isinstance(policy.pools[0][0], Strategy):
        raise InputError("this policy is for a game tree, and the game is a POMG")
    policies = (each for pool in policy.pools for each in pool if isinstance(each, Policy))
    discount = next((each.discount for each in policies if each.discount is not None), default)
    return game_horizon(check_policy(policy.pools[0][0], seats[0].names)), discount


def check_players(policy: JointPolicy, players: int) -> None:
    if policy.players != players:
        raise InputError(f"the game has {players} players, but there are policies for {policy.players}")


def plays_of(game: POMG, policy: JointPolicy, episodes: int, rng: np.random.Generator) -> Plays:
    policy, tables = as_controllers(policy, game.seats), jax.device_get(tables_of(game.joint))
    tables.check_horizon("the policy", horizon := len(policy.pools[0][0].probs))
    check_size("the episodes", episodes, horizon + 1, policy.players)
    world, (shown, hidden) = StateWorld.of(tables), game.reward_tables()
    parts = np.vstack([digits(game.observations), np.full(policy.players, MISSING)])

    def batch(controllers: Sequence[Controller], count: int) -> list[np.ndarray]:
        state, emitted = world.reset(Noise(rng.random((3, count))))
        seen, taken, paid = [parts[emitted]], [], []
        players = [Player(each, own, rng) for each, own in zip(controllers, seen[0].T, strict=True)]
        for t in range(horizon):
            taken.append(np.column_stack([player.act() for player in players]))
            action = np.ravel_multi_index(tuple(taken[-1].T), game.actions)
            for_state = at_step(hidden, t)[action, state % hidden.shape[2]]
            state, (emitted, *_) = world.step(state, t, action, Noise(rng.random((3, count))))
            paid.append(for_state + at_step(shown, t + 1)[emitted])
            seen.append(parts[emitted])
            for player, own in zip(players, seen[-1].T, strict=True):
                player.observe(own)
        return [np.stack(steps, axis=1) for steps in (seen, taken, paid)]

    drawn = zip(policy.profiles, rng.multinomial(episodes, policy.weights), strict=True)
    batches = [batch(policy.members(row), count) for row, count in drawn if count]
    order = rng.permutation(episodes)
    return Plays.of(game.seats, *(np.concatenate(field)[order] for field in zip(*batches, strict=True)))


def paths_of(game: GameTree, policy: JointPolicy, episodes: int, rng: np.random.Generator) -> Paths:
    check_size("the episodes", episodes, policy.players)
    probs = leaf_distribution(game, policy)
    leaves = rng.choice(len(probs), episodes, p=probs / probs.sum())
    return Paths(leaves, game.payoffs[leaves, None])


def leaf_distribution(game: GameTree, policy: JointPolicy) -> Float[np.ndarray, " L"]:
    check_players(policy, game.players)
    tree = game.tree
    plans = policy.mapped(lambda player, each: tree.repertoires[player].strategy(each))
    sequences, reach = tree.sequences[tree.leaves].T, np.zeros(len(tree.leaves))
    for profile, weight in zip(plans.profiles, plans.weights, strict=True):
        own = zip(plans.members(profile), sequences, strict=True)
        reach += weight * np.prod([plan[at] for plan, at in own], axis=0)
    return reach * game.chance_reach
