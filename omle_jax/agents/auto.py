"""The learner for `states="auto"`. It plays by a memory model, which it fits anew to all episodes each round."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from omle_jax.agents import endless
from omle_jax.agents.records import Pending, Request, Round, Run
from omle_jax.agents.remembering import planned
from omle_jax.agents.schedule import Schedule
from omle_jax.agents.setup import Setup
from omle_jax.core.batching import joined, pad
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, check_key, refuse_any
from omle_jax.core.labels import OTHER, Names
from omle_jax.core.limits import MAX_LABELS
from omle_jax.core.matching import matched, numbers_as_labels
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.models.form import Form
from omle_jax.models.pomdp import POMDP
from omle_jax.planning.plan import plan
from omle_jax.solvers.fitting.growth import Growth
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.tables import as_pomdp, merit_of

_FIRST_ROUND = 4  # episodes of uniform play
_BETA_PER_NAT = 0.15  # β is this times the log of the episodes
_CAUTION = 0.25  # the β of the recommendation's pessimism
_RANDOM_ACTIONS = 10.0  # in an episode, over the root of the episodes so far; at most one
_NOVEL = 0.3  # a policy that tries something new this often gets a short round
_SHORT_ROUND = 0.2  # as a share of a full one
_ROOM = 4096  # episodes, for which the fit of hidden states is compiled
_SWEEPS = 12  # of the planner, so that a seed repeats


@dataclass(eq=False, repr=False)
class AutoLearner:
    """It has the methods of a `Learner`. `save` keeps its episodes, from which all else follows."""

    spec: Spec
    settings: Any
    key_data: Array
    data: Episodes | None = None  # on the host, as positions in `spec.names`
    history: tuple[Round[int, float], ...] = ()
    policies: tuple[Policy, ...] = ()
    pending: Pending[Policy, Round[int, float]] | None = None

    @classmethod
    def of(cls, setup: Setup, key: PRNGKeyArray) -> "AutoLearner":
        spec, settings, _ = setup
        if spec.is_open:
            spec = replace(spec, observations=1, names=spec.names._replace(observations=(OTHER,)))
        return cls(spec, settings, jax.random.key_data(check_key(key)))

    def __repr__(self) -> str:
        return f"Learner(episodes={self.episodes}, states='auto')"

    @property
    def episodes(self) -> int:
        """How many it has been told."""
        return 0 if self.data is None else math.ceil(np.sum(self.data.weights))

    def ask(self) -> Request[Policy]:
        """The policy to play next. Until `tell`, asking again gives the same."""
        if self.pending is None:
            self.pending = self._chosen()
        return Request(self.pending.policy, self.pending.record.episodes)

    def tell(self, episodes: Episodes) -> None:
        """Learn from episodes, in any number. Told without `ask`, as an old log is, they make no round."""
        spec, new = self._admitted(check_episodes(episodes))
        if self.pending is not None:
            returns = np.asarray(new.rewards, float) @ self.settings.discount ** np.arange(new.horizon)
            facts = math.ceil(new.weights.sum()), float(np.average(returns, weights=new.weights))
            self.history += (self.pending.record._replace(episodes=facts[0], mean_return=facts[1]),)
            self.policies += (self.pending.policy,)
        self.spec, self.data, self.pending = spec, new if self.data is None else joined(self.data, new), None

    def result(self) -> Run:
        """The recommendation so far. Where noise may hide the state, hidden-state fits compete for it."""
        if self.data is None:
            raise InputError("the learner has no result before it is told some episodes")
        machine, settings = self._machine(), self.settings
        if (model := self._hidden_states(machine, _CAUTION)) is None:
            model = replace(as_pomdp(machine, self._names).model, discount=settings.discount)
            if not settings.is_endless:
                policy = planned(machine, settings.task, _CAUTION, None).policy.named(self._names)
                return Run(policy, model, self.history, self.policies, settings)
        horizon = None if settings.is_endless else settings.horizon
        policy = plan(model, horizon, seconds=None, sweeps=_SWEEPS).policy
        return Run(policy, model, self.history, self.policies, settings)

    @property
    def _names(self) -> Names:
        return self.spec.names._replace(states=None)

    def _chosen(self) -> Pending[Policy, Round[int, float]]:
        settings, count, nothing = self.settings, self.episodes, Round(0, *[math.nan] * 7)
        schedule = Schedule(settings.growth, trial_share=_SHORT_ROUND)
        if not count or settings.learner == "uniform":
            policy = Policy.uniform(self.spec.actions, settings.horizon, discount=settings.discount)
            size = int(schedule.later_round(count)) if count else _FIRST_ROUND
            return Pending(policy.named(self._names), nothing._replace(episodes=size))
        machine, is_greedy = self._machine(), settings.learner == "greedy"
        beta = (
            0
            if is_greedy
            else _BETA_PER_NAT * math.log(count + 1)
            if settings.beta is None
            else settings.beta
        )
        policy, value, novelty = planned(
            machine, settings.task, beta, None if is_greedy else self._top_reward(machine)
        )
        # Memory shows only in what follows varied histories, which optimism in a wrong model would not seek.
        slip = 0 if is_greedy else min(1, _RANDOM_ACTIONS / count**0.5) / max(settings.horizon, 4)
        record = nothing._replace(
            episodes=int(schedule.later_round(count, novelty > _NOVEL)),
            beta=float(beta),
            log_likelihood=machine.shown.log_likelihood + machine.paid.log_likelihood,
            optimistic_value=float(value),
        )
        return Pending(policy.smoothed(np.float32(slip)).named(self._names), record)

    def _machine(self) -> Machine:
        assert self.data is not None
        sizes = self.spec.actions, self.spec.observations, self.settings.horizon
        return Machine.of(self.data, *sizes, has_clock=not self.settings.is_endless)

    def _top_reward(self, machine: Machine) -> float:
        """As for any learner, a range that every reward tops moves up to them."""
        (low, top), known = self.spec.reward_range or (0, 0), self.spec.observation_reward
        if known is not None:
            return float(top + np.max(known))
        return float(
            machine.levels[0] + top - low if machine.levels[0] >= top and not machine.has_end else top
        )

    def _hidden_states(self, machine: Machine, caution: float) -> POMDP | None:
        """A model with hidden states, if it beats the memory model. Each row gains `caution` lowest rewards."""
        if not machine.may_hide_states:
            return None
        assert self.data is not None
        data = replace(self.data, names=self._names, terminated=self.data.terminated & machine.has_end)
        spec, key = self.spec, jax.random.fold_in(jax.random.wrap_key_data(self.key_data), self.episodes)
        form = Form(None, spec.actions, spec.observations, self.settings.stationary, spec.emits_by_action)
        counts, merit, _ = (growth := Growth(data, form, key, _ROOM))()
        if merit.score <= merit_of(machine, counts.reward is not None).score:
            return None
        if counts.reward is not None:
            counts = counts._replace(
                reward=counts.reward + caution * (np.arange(counts.reward.shape[-1]) == 0)
            )
        return replace(growth.model(counts), discount=self.settings.discount)

    def _admitted(self, data: Episodes) -> tuple[Spec, Episodes]:
        """The spec with any new labels, and the episodes in its terms."""
        spec, horizon = self.spec, self.settings.horizon
        data = endless.cut_off(data, horizon) if self.settings.is_endless else data
        if data.dimensions is not None:
            raise InputError("these episodes show vectors, and the learner was made for symbols")
        if data.rewards is None or not np.any(np.asarray(data.actions)[np.asarray(data.weights) > 0] >= 0):
            raise InputError("a learner needs episodes with at least one action, and with their rewards")
        if data.horizon > horizon:
            raise InputError(f"the episodes have up to {data.horizon} actions, but the horizon is {horizon}")
        if spec.is_open:
            labels = tuple(
                dict.fromkeys((*(spec.names.observations or ()), *(data.names.observations or ())))
            )
            if len(labels) > MAX_LABELS:
                raise InputError(f"the world has shown over {MAX_LABELS:,} different observations, the limit")
            spec = replace(spec, observations=len(labels), names=spec.names._replace(observations=labels))
        data = jax.device_get(matched(numbers_as_labels(data, spec.names), spec))
        for name, count in (("observations", spec.observations), ("actions", spec.actions)):
            symbols = getattr(data, name)
            refuse_any(
                name, symbols, symbols >= count, f"is {{}}, but the learner has {name} 0 to {count - 1}"
            )
        return spec, pad(data, len(data), horizon)
