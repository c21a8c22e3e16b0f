"""Scoring the run of a game against the truth that its learner never saw."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.selectors.selector import Task
from omle_jax.core.devices import double_precision
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.scoring import TRIAL_EPISODES, Trace
from omle_jax.games.envs.hidden import Hidden, Opposed, game_environment
from omle_jax.games.forms.play import mean_returns
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.known import gap_in
from omle_jax.games.learning.records import GameRun
from omle_jax.games.solving.effort import AT_LENGTH
from omle_jax.games.solving.equilibrium import equilibrium, safest, strategic_game
from omle_jax.games.solving.strategic import Interests, StrategicGame, as_strategies, values


class GameOutcome(msgspec.Struct, frozen=True, tag="game"):
    """Each list of values has one a player. A simulator's are estimated by play, and it has no gaps."""

    seed: int
    episodes: list[int]  # of each round
    round_values: list[list[float]]  # of the policy chosen in each round, against the opponents if any
    round_gaps: list[float] | None
    recommended_gaps: list[tuple[int, float]] | None  # each with the episodes until then
    values: list[float]  # of the recommended policy
    player: int | None  # the one that the learner controls, where it has opponents
    optimal_value: float | None  # a team's optimum, or the maximin value where that is the aim
    seconds: float

    def summary(self) -> dict[str, Any]:
        own = np.array(self.round_values)[:, self.player or 0]
        facts = {
            "seed": self.seed,
            "values": self.values,
            "equilibrium_gap": self.recommended_gaps and self.recommended_gaps[-1][1],
            "final_value": self.values[self.player or 0],
            "mixture_value": float(np.average(own, weights=self.episodes)),
            "seconds": self.seconds,
        }
        if self.player is not None and self.optimal_value is not None:
            facts["regret"] = float((self.optimal_value - own) @ self.episodes)
        return facts

    def headlines(self) -> tuple[str, str]:
        if self.recommended_gaps is None:
            return "mixture_value", "final_value"
        return "equilibrium_gap" if self.player is None else "regret", "final_value"

    def trace(self) -> Trace:
        if self.recommended_gaps is not None and self.player is None:
            episodes, gaps = np.transpose(self.recommended_gaps)
            return Trace(episodes, gaps, "gap of the recommended policy", "gap")
        own = np.array(self.round_values)[:, self.player or 0]
        return Trace(
            np.cumsum(self.episodes), own, f"payoff of player {self.player or 0} in each round", "payoff"
        )

    def by_round(self) -> dict[str, Sequence[object]]:
        so_far, advised = np.cumsum(self.episodes).tolist(), dict(self.recommended_gaps or ())
        return {
            "value": self.round_values,
            "equilibrium_gap": self.round_gaps or [None] * len(so_far),
            "episodes_so_far": so_far,
            "recommended_gap": list(map(advised.get, so_far)),
        }


def game_outcome(
    config: Config, seed: int, run: GameRun, truth: object, key: PRNGKeyArray, seconds: float
) -> GameOutcome:
    """The key is for trying the policy in a simulator."""
    episodes, aim = [played.episodes for played in run.history], run.settings
    with double_precision():
        world = game_environment(truth)
        opposed = None if aim.player is None else Opposed(world, aim.player, config.learner.opponent)
        if not isinstance(world, Hidden):
            final = mean_returns((opposed or world).play(run.policy, TRIAL_EPISODES, key), run.discount)
            returns = [list(played.mean_return) for played in run.history]
            return GameOutcome(seed, episodes, returns, None, None, final, aim.player, None, seconds)
        strategic = strategic_game(world.game, Task(run.horizon, run.discount))

        def worth(policy: JointPolicy) -> list[float]:
            met = policy if opposed is None else opposed.met(policy)
            return values(strategic, as_strategies(strategic, met)).tolist()

        return GameOutcome(
            seed,
            episodes,
            list(map(worth, run.policies)),
            [gap_in(strategic, policy, aim.equilibrium) for policy in run.policies],
            [
                (count, gap_in(strategic, policy, aim.equilibrium))
                for count, policy in run.recommendations.items()
            ],
            worth(run.policy),
            aim.player,
            _optimum(strategic, aim.player),
            seconds,
        )


def _optimum(strategic: StrategicGame, player: int | None) -> float | None:
    if player is not None:
        return float(values(strategic, safest(strategic, player, AT_LENGTH))[player])
    has_value = strategic.interests is Interests.CONSTANT_SUM and len(strategic.repertoires) == 2
    if has_value or strategic.interests is Interests.COMMON:
        return float(values(strategic, equilibrium(strategic, "nash", AT_LENGTH))[0])
    return None
