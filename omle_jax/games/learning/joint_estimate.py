"""What is known of a POMG: the fit and the confidence set of one agent who sees and does everything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from omle_jax.agents.agent import Agent
from omle_jax.agents.algorithms import revealing_explorer
from omle_jax.agents.explorers import Explorer, Overriding
from omle_jax.agents.learner import Learner
from omle_jax.agents.selectors.selector import Task
from omle_jax.agents.setup import Setup
from omle_jax.core.draws import generator
from omle_jax.core.errors import InputError
from omle_jax.core.tracing import take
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
from omle_jax.inference.tables import Distributions, built, tables_of
from omle_jax.models.pomdp import POMDP


@dataclass(frozen=True, eq=False)
class JointEstimate:
    seats: tuple[Seat, ...]
    shown: Float[np.ndarray, "steps O P"]  # the known rewards on observations
    codebook: Codebook | None  # of the others, if there are any
    learner: Learner  # of the joint episodes, with codes for rewards. It is told, and never asked.

    @classmethod
    def before_play(
        cls, seats: tuple[Seat, ...], shown: np.ndarray, setup: Setup, key: PRNGKeyArray
    ) -> "JointEstimate":
        spec, settings, init = setup
        if settings.stationary and np.ptp(shown, axis=0).any():
            raise InputError(
                "the game's rewards on observations differ by step, so it needs stationary=False"
            )
        codebook = (
            None if spec.reward_range is None else Codebook.empty(spec.actions, len(seats), spec.reward_range)
        )
        spec = replace(spec, reward_range=codebook and (0.0, float(UNSEEN)), reward_levels=UNSEEN)
        learner = Learner.of(Setup(spec, replace(settings, learner="uniform"), init), key)
        steps = 1 if settings.stationary else built(learner.agent.estimator.family.template).horizon + 1
        return cls(seats, np.resize(shown, (steps, *shown.shape[1:])), codebook, learner)

    @property
    def task(self) -> Task:
        return self.learner.agent.task

    @property
    def first_round(self) -> int:
        return self.learner.agent.first_round

    def later_round(self, policy: JointPolicy, planned: int) -> int:
        return planned

    def told(self, episodes: Plays) -> "JointEstimate":
        joint, codebook = jax.device_get(episodes.joint), self.codebook
        codes, (_, step) = np.zeros(joint.actions.shape), (played := np.nonzero(joint.actions >= 0))
        if codebook is not None:
            known = self.shown[(step + 1) % len(self.shown), joint.observations[:, 1:][played]]
            codebook, codes[played] = codebook.coded(joint.actions[played], episodes.rewards[played] - known)
        coded = replace(episodes.joint, rewards=jax.device_put(codes))
        (learner := replace(self.learner)).tell(coded)
        return replace(self, codebook=codebook, learner=learner)

    def fitted(self, trusting: bool = False) -> StrategicGame:
        payouts = self._payouts(trusting) if self.learner.episodes else Payouts(self.shown, None)
        return self._strategic_game(tables_of(self._fit()).probs, payouts)

    def outlook(
        self, optimists: Sequence[int], last: JointPolicy, episodes: int, key: PRNGKeyArray
    ) -> Outlook:
        """A few models stand for the set: the fit, and each optimist's best against the last policies."""
        state, payouts = self.learner.state, self._payouts(bool(optimists))
        confidence = _confidence_set(self.learner.agent, state)
        games, best = [self._strategic_game(tables_of(self._fit()).probs, payouts)], []
        for number, facing in self._facings(optimists, last, games[0].interests, generator(key)).items():
            given = confidence, payouts.standardised(), facing, self.task, jax.random.fold_in(key, number)
            params, found = jax.device_get(optimistic_models(*given))
            best.append(params)
            games += [self._strategic_game(take(found, at), payouts) for at in range(len(found.start))]
        if best:  # for the next fit to try
            chosen = best[int(state.estimate.fits) % len(best)]
            self.learner.state = state._replace(estimate=state.estimate._replace(chosen=chosen))
        beta = confidence.beta + confidence.merged.loss
        likelihood = confidence.problem.total(confidence.fit.log_probs)
        return Outlook(OptimisticGame(games) if optimists else games[0], float(beta), float(likelihood))

    def final_game(self) -> POMG:
        agent = self.learner.agent
        fitted = built(agent.model(agent.final_fit(self.learner.state)))
        start, transition, *shows, _ = jax.device_get(fitted.probs)
        emission, first = (without_end(table, self.shown.shape[1]) for table in shows)
        joint = POMDP.from_probs(
            start,
            transition,
            emission,
            first_emission=first,
            discount=self.task.discount,
            stationary=fitted.stationary,
        )
        hidden = self._payouts(is_optimistic=False).hidden(tables_of(fitted).probs.on_host())
        shown, hidden = (
            jnp.asarray(np.moveaxis(table[0] if fitted.stationary else table, -1, 0), start.dtype)
            for table in (self.shown, hidden)
        )
        return POMG(joint, shown if self.shown.any() else None, self.codebook and hidden, seats=self.seats)

    def explored(self, policy: JointPolicy) -> JointPolicy:
        return explored(policy, self.seats, revealing_explorer(self.learner.setup.settings))

    def _facings(
        self, optimists: Sequence[int], last: JointPolicy, interests: Interests, rng: np.random.Generator
    ) -> dict[int, Facing]:
        """By player. A team's best may need all to change at once, so they take turns at joint optimism."""
        joint, players = as_controllers(last, self.seats), len(self.seats)
        facings = {
            at: Facing.of(self.seats, at, rivals(joint, at, rng), own_value(players, at)) for at in optimists
        }
        if interests is Interests.COMMON and len(optimists) > 1:
            facings[int(self.learner.state.estimate.fits) % players] = Facing.of_all(
                self.seats, self.task.horizon
            )
        return facings

    def _fit(self) -> POMDP:
        return built(self.learner.agent.model(self.learner.state))

    def _payouts(self, is_optimistic: bool) -> Payouts:
        if self.codebook is None:
            return Payouts(self.shown, None)
        by_code = self.codebook.optimistic() if is_optimistic else self.codebook.expected()
        return Payouts(self.shown, by_code[:, np.asarray(self._fit().reward_values, int)])

    def _strategic_game(self, probs: Distributions, payouts: Payouts) -> StrategicGame:
        return strategic_game_by(payouts.rules(probs.on_host()), self.seats, self.task)


def explored(policy: JointPolicy, seats: Sequence[Seat], explorer: Explorer) -> JointPolicy:
    """All the players follow the same variant, so their uniform actions begin together."""
    if isinstance(explorer, Overriding):
        count = len(explorer.overrides(policy.pools[0][0].horizon)[0])
        policy = JointPolicy.mixture(
            [
                policy.mapped(lambda _, each, at=at: replace(each, action_probs=explorer.variants(each)[at]))  # type: ignore[misc]
                for at in range(count)
            ]
        )
    return policy.named([seat.names for seat in seats])


_confidence_set = eqx.filter_jit(Agent.confidence_set)
