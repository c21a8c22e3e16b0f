"""What is known of a POMG: the fit and the confidence set of one agent who sees and does everything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from omle_jax.agents import explorers, schedule
from omle_jax.agents.estimate import Estimate
from omle_jax.agents.evidence import ByLikelihood, Lesson
from omle_jax.agents.settings import Settings, Task
from omle_jax.core.calls import Call, Work
from omle_jax.core.draws import generator
from omle_jax.core.errors import InputError
from omle_jax.core.spec import Spec
from omle_jax.games.forms.play import Plays, as_controllers
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.rules import without_end
from omle_jax.games.forms.seats import Seat
from omle_jax.games.learning.codebook import UNSEEN, Codebook
from omle_jax.games.learning.knowledge import Outlook
from omle_jax.games.learning.optimism import Payouts, optimistic_models, rivals
from omle_jax.games.solving.equilibrium import strategic_game_by
from omle_jax.games.solving.facing import Facing
from omle_jax.games.solving.strategic import Interests, OptimisticGame, StrategicGame, own_value
from omle_jax.inference.tables import Distributions, tables_of
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.fitting.search import take


@dataclass(frozen=True, eq=False)
class JointEstimate:
    seats: tuple[Seat, ...]
    shown: Float[np.ndarray, "steps O P"]  # the known rewards on observations
    codebook: Codebook | None  # of the others, if there are any
    estimate: Estimate
    evidence: ByLikelihood

    @classmethod
    def before_play(
        cls,
        seats: tuple[Seat, ...],
        shown: np.ndarray,
        world: Spec,
        settings: Settings,
        init: POMDP | None,
    ) -> "JointEstimate":
        if settings.stationary and np.ptp(shown, axis=0).any():
            raise InputError(
                "the game's rewards on observations differ by step, so it needs stationary=False"
            )
        ends = world.reward_range
        codebook = ends and Codebook.empty(world.actions, len(seats), ends)
        estimate = Estimate.before_play(
            replace(world, reward_range=ends and (0.0, float(UNSEEN))), settings, init
        )
        steps = 1 if settings.stationary else estimate.tables.horizon + 1
        return cls(
            seats, np.resize(shown, (steps, *shown.shape[1:])), codebook or None, estimate, ByLikelihood(None)
        )

    @property
    def task(self) -> Task:
        return self.estimate.settings.task

    @property
    def first_round(self) -> int:
        return schedule.first_round(self.estimate.settings, self.estimate.tables.actions)

    def later_round(self, policy: JointPolicy, planned: int) -> int:
        return planned

    def told(self, episodes: Plays, chosen: Any, key: PRNGKeyArray) -> Work["JointEstimate"]:
        joint, codebook = jax.device_get(episodes.joint), self.codebook
        codes, (_, step) = np.zeros(joint.actions.shape), (played := np.nonzero(joint.actions >= 0))
        if codebook is not None:
            known = self.shown[(step + 1) % len(self.shown), joint.observations[:, 1:][played]]
            codebook, codes[played] = codebook.coded(joint.actions[played], episodes.rewards[played] - known)
        coded = replace(episodes.joint, rewards=jax.device_put(codes))
        after = yield from self.estimate.updated(coded, chosen, key)
        evidence = self.evidence.told(Lesson(coded, self.estimate, after, None, self._dither))
        return replace(self, codebook=codebook, estimate=after, evidence=evidence)

    def fitted(self, trusting: bool = False) -> StrategicGame:
        if self.estimate.found is None:
            return self._strategic_game(self.estimate.tables.probs, Payouts(self.shown, None))
        return self._strategic_game(self._fit(), self._payouts(trusting))

    def outlook(
        self, optimists: Sequence[int], last: JointPolicy, episodes: int, key: PRNGKeyArray
    ) -> Work[Outlook]:
        """A few models stand for the set: the fit, and each hoper's best against the last policies."""
        estimate, plausible = self.estimate, self.evidence.confidence_set(self.estimate, episodes)
        assert estimate.found is not None
        payouts = self._payouts(bool(optimists))
        strategic_games, best = [self._strategic_game(self._fit(), payouts)], []
        for number, facing in self._facings(
            optimists, last, strategic_games[0].interests, generator(key)
        ).items():
            start = estimate.chosen, jax.random.fold_in(key, number)
            params, found = jax.device_get(
                (yield Call(optimistic_models, (plausible, payouts, facing, self.task, *start)))
            )
            best.append(params)
            strategic_games += [
                self._strategic_game(take(found, at), payouts) for at in range(len(found.start))
            ]
        return Outlook(
            OptimisticGame(strategic_games) if optimists else strategic_games[0],
            float(plausible.beta) + float(plausible.lean.loss),
            float(estimate.found.log_likelihood),
            best[estimate.updates % len(best)] if best else None,
        )

    def final_game(self, key: PRNGKeyArray) -> Work[POMG]:
        fitted: POMDP = yield from self.estimate.final_model(key)
        start, transition, *shows, _ = jax.device_get(fitted.probs)
        emission, first = (without_end(table, self.shown.shape[1]) for table in shows)
        joint = POMDP.from_probs(
            start, transition, emission, first_emission=first, stationary=fitted.stationary
        )
        hidden = self._payouts(is_optimistic=False).hidden(tables_of(fitted).probs.on_host())
        shown, hidden = (
            jnp.asarray(np.moveaxis(table[0] if fitted.stationary else table, -1, 0), start.dtype)
            for table in (self.shown, hidden)
        )
        return POMG(joint, shown if self.shown.any() else None, self.codebook and hidden, seats=self.seats)

    def explored(self, policy: JointPolicy) -> JointPolicy:
        return explored(policy, self.seats, self._dither)

    @property
    def _dither(self) -> explorers.Dither:
        return explorers.after_each_prefix(self.estimate.settings)

    def _facings(
        self, optimists: Sequence[int], last: JointPolicy, interests: Interests, rng: np.random.Generator
    ) -> dict[int, Facing]:
        """By player. A team's best may need all to change at once, so they take turns to hope as one."""
        joint, players = as_controllers(last, self.seats), len(self.seats)
        facings = {
            at: Facing.of(self.seats, at, rivals(joint, at, rng), own_value(players, at)) for at in optimists
        }
        if interests is Interests.COMMON and len(optimists) > 1:
            facings[self.estimate.updates % players] = Facing.of_all(self.seats, self.task.horizon)
        return facings

    def _fit(self) -> Distributions:
        assert self.estimate.found is not None
        return tables_of(
            self.estimate.problem.family.model(np.asarray(self.estimate.found.best.params))
        ).probs

    def _payouts(self, is_optimistic: bool) -> Payouts:
        if self.codebook is None:
            return Payouts(self.shown, None)
        by_code = self.codebook.optimistic() if is_optimistic else self.codebook.expected()
        return Payouts(self.shown, by_code[:, np.asarray(self.estimate.tables.reward_values, int)])

    def _strategic_game(self, probs: Distributions, payouts: Payouts) -> StrategicGame:
        return strategic_game_by(payouts.rules(probs.on_host()), self.seats, self.task)


def explored(policy: JointPolicy, seats: Sequence[Seat], dither: explorers.Dither) -> JointPolicy:
    """All the players follow the same row of the dither, so their uniform actions begin together."""

    def in_row(probabilities: np.ndarray) -> JointPolicy:
        row = explorers.Dither(probabilities[None])
        return policy.mapped(lambda _, each: replace(each, action_probs=explorers.dithered(each, row)[0]))

    return JointPolicy.mixture(list(map(in_row, dither.probabilities))).named([seat.names for seat in seats])
