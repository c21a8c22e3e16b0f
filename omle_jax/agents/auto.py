"""The learner for `states="auto"`, whose rounds take turns among a few policies.

Most are planned in a memory model, which is fitted anew to all episodes, with more or less optimism. Where
noise may hide the state, one is the plan for hidden states that were grown. docs/states.md lists them.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from omle_jax.agents.admission import admitted, before_any
from omle_jax.agents.endless import SWEEPS
from omle_jax.agents.recommendation import widened
from omle_jax.agents.records import Pending, Request, Round, Run
from omle_jax.agents.remembering import Planned, planned, room_for
from omle_jax.agents.schedule import Schedule
from omle_jax.agents.setup import Setup
from omle_jax.agents.turns import CAUTIOUS, FORMER, HIDDEN, OPTIMISTIC, PAST, UNIFORM, WIDER, Turns
from omle_jax.core.batching import joined
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, check_key
from omle_jax.core.labels import Names
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.inference.tables import Distributions
from omle_jax.models.form import Form
from omle_jax.planning.plan import plan
from omle_jax.solvers.families.penalties import least_ordinary
from omle_jax.solvers.fitting.growth import Growth
from omle_jax.solvers.memory.machine import Machine
from omle_jax.solvers.memory.tables import as_pomdp, merit_of

_FIRST_ROUND = 4  # episodes of uniform play
_BETA_PER_NAT = 0.15  # β is this times the log of the episodes
_CAUTION = 0.25  # the β of the recommendation's pessimism
_RANDOM_ACTIONS = 10.0  # in an episode, over the root of the episodes so far; at most one
_NOVEL = 0.3  # a policy that tries something new this often keeps the turn, for a short round
_SHORT_ROUND = 0.25  # as a share of a full one
_CLEAR_LEAD = 2.0  # standard errors, by which returns overrule the score of the hidden states
_SETBACK = 1.0  # standard errors, by which the plan for new hidden states may trail the one before
_FIRST_GROWTH, _BETWEEN_GROWTHS = 126, 2  # episodes, and the factor by which they then rise
_ROOM = 4096  # episodes, for which the fit of hidden states is compiled
_MOST_POLICY_BYTES = 2**28  # of all the rounds'; past this none is kept


class Hidden(NamedTuple):
    """Hidden states that were grown. A plan can exploit their flaws, which only playing it shows.

    Attributes:
        policy: their plan, or None if they lost to the memory model.
        episodes: from which they were grown.
        counts: expected, in those.
        first: the round from which the plan has had the hidden turns,
        last: and the one from which it has not.
    """

    policy: Policy | None = None
    episodes: int = _FIRST_GROWTH // _BETWEEN_GROWTHS
    counts: Distributions | None = None
    first: int = 0
    last: int = 0


@dataclass(eq=False, repr=False)
class AutoLearner:
    """It has the methods of a `Learner`."""

    spec: Spec
    settings: Any
    key_data: Array
    data: Episodes | None = None  # on the host, as positions in `spec.names`
    history: tuple[Round[int, float], ...] = ()
    policies: tuple[Policy, ...] = ()
    pending: Pending[Policy, Round[int, float]] | None = None
    hidden: Hidden = field(default_factory=Hidden)
    turns: tuple[str, ...] = ()  # of each round, and of one that is pending
    former: Hidden = field(default_factory=Hidden)  # what had proved best before `hidden`

    @classmethod
    def of(cls, setup: Setup, key: PRNGKeyArray) -> "AutoLearner":
        spec, settings, _ = setup
        return cls(before_any(spec), settings, jax.random.key_data(check_key(key)))

    def __repr__(self) -> str:
        return f"Learner(episodes={self.episodes}, states='auto')"

    @property
    def episodes(self) -> int:
        """How many it has been told."""
        return 0 if self.data is None else math.ceil(np.sum(self.data.weights))

    def ask(self) -> Request[Policy]:
        """The policy to play next. Until `tell`, asking again gives the same."""
        if self.pending is None:
            turn, self.pending = self._chosen()
            self.turns += (turn,)
        return Request(self.pending.policy, self.pending.record.episodes)

    def tell(self, episodes: Episodes) -> None:
        """Learn from episodes, in any number. Told without `ask`, as an old log is, they make no round."""
        spec, new = admitted(self.spec, self.settings, check_episodes(episodes).padded())
        if self.pending is not None:
            facts = math.ceil(new.weights.sum()), float(np.average(self._returns(new), weights=new.weights))
            self.history += (self.pending.record._replace(episodes=facts[0], mean_return=facts[1]),)
            kept = (*self.policies, self.pending.policy)
            has_room = sum(each.successors.nbytes for each in kept) <= _MOST_POLICY_BYTES
            self.policies = kept if has_room and len(kept) == len(self.history) else ()
        self.spec, self.data, self.pending = spec, new if self.data is None else joined(self.data, new), None

    def result(self) -> Run:
        """The recommendation so far. Where noise may hide the state, hidden-state fits compete for it."""
        if self.data is None:
            raise InputError("the learner has no result before it is told some episodes")
        machine, settings = self._machine(), self.settings
        proven = self._proven()
        lead = self._with_former().lead(HIDDEN if proven is self.hidden else FORMER, CAUTIOUS)
        is_clear = proven.policy is not None and abs(lead) > _CLEAR_LEAD * self._spread
        # A log that was told all at once may hold far more than the states were grown from.
        start = proven.counts if self.episodes <= _BETWEEN_GROWTHS**2 * self.hidden.episodes else None
        # To a memory model a gap is a symbol, which no POMDP can show.
        has_gaps = bool(np.any((self.data.observations[:, 1:] < 0) & (self.data.actions >= 0)))
        is_needed = has_gaps or bool(is_clear and lead > 0)
        if (is_needed or not is_clear) and (grown := self._grown(machine, is_needed, start)):
            growth, counts = grown
            if (levels := growth.levels) is not None:  # what was seldom tried may pay little
                counts = counts._replace(reward=counts.reward + _CAUTION * (levels == least_ordinary(levels)))
            model = replace(growth.model(counts), discount=settings.discount)
        else:
            model = replace(as_pomdp(machine, self._names).model, discount=settings.discount)
            if not settings.is_endless:
                policy = planned(machine, settings.task, _CAUTION, None).policy.named(self._names)
                settings = replace(settings, stationary=model.stationary)
                return Run(policy, model, self.history, self.policies, settings)
        horizon = None if settings.is_endless else settings.horizon
        policy = plan(model, horizon, seconds=None, sweeps=SWEEPS).policy
        return Run(policy, model, self.history, self.policies, settings)

    @property
    def _names(self) -> Names:
        return self.spec.names._replace(states=None)

    @property
    def _schedule(self) -> Schedule:
        return Schedule(self.settings.growth, trial_share=_SHORT_ROUND)

    @property
    def _spread(self) -> float:
        assert self.data is not None
        return float(np.std(self._returns(self.data)))

    def _chosen(self) -> tuple[str, Pending[Policy, Round[int, float]]]:
        settings, count, record = self.settings, self.episodes, Round(0, *[math.nan] * 7)
        if not count or settings.learner == "uniform":
            policy = Policy.uniform(self.spec.actions, settings.horizon, discount=settings.discount)
            size = int(self._schedule.later_round(count)) if count else _FIRST_ROUND
            return UNIFORM, Pending(policy.named(self._names), record._replace(episodes=size))
        machine = self._machine()
        if count >= _BETWEEN_GROWTHS * self.hidden.episodes:
            self._grow(machine)
        beta = _BETA_PER_NAT * math.log(count + 1) if settings.beta is None else float(settings.beta)
        optimistic, has_hidden = (
            cache(partial(self._optimistic, machine, beta)),
            self.hidden.policy is not None,
        )

        def is_new() -> bool:
            return optimistic().novelty > _NOVEL

        if settings.learner == "greedy":
            turn, is_short, slip = HIDDEN if has_hidden else CAUTIOUS, False, 0.0
        else:
            if has_hidden and self.hidden.first == len(self.turns):  # a new plan is put to the test at once
                turn, is_short = HIDDEN, False
            else:
                turns = self._with_former()
                turn = turns.next(is_new, machine.is_complete, has_hidden)
                is_short = turns.is_behind(turn, has_hidden) or (turn == OPTIMISTIC and is_new())
            # Memory shows only in what follows varied histories.
            slip = min(1, _RANDOM_ACTIONS / count**0.5) / max(settings.horizon, 4)
        if turn == OPTIMISTIC:
            found = optimistic()
        elif turn == CAUTIOUS:
            beta, found = _CAUTION, planned(machine, settings.task, _CAUTION, None)
        elif turn == WIDER:
            registers = machine.worth_a_try
            machine = self._machine(registers[self.turns.count(WIDER) % len(registers)])
            found = self._optimistic(machine, beta)
        if turn == HIDDEN and self.hidden.policy is not None:
            policy = self.hidden.policy
        else:
            policy, total = found.policy.named(self._names), merit_of(machine, True).log_likelihood
            record = record._replace(beta=beta, log_likelihood=total, optimistic_value=float(found.value))
        size = int(self._schedule.later_round(count, is_short))
        policy = jax.device_get(policy).smoothed(np.float32(slip))  # on the host, which compiles nothing
        return turn, Pending(jax.device_put(policy), record._replace(episodes=size))

    def _optimistic(self, machine: Machine, beta: float) -> Planned:
        """What was never tried comes first, as a long path's bonuses can outweigh a novelty at its end."""
        task, top = self.settings.task, self._top_reward(machine)
        untried = planned(machine, task, 0, top)
        return untried if untried.novelty > _NOVEL else planned(machine, task, beta, top)

    def _returns(self, data: Episodes) -> np.ndarray:
        return np.asarray(data.rewards, float) @ self.settings.discount ** np.arange(data.horizon)

    def _machine(self, forced: int | None = None) -> Machine:
        sizes = self.spec.actions, self.spec.observations, self.settings.horizon
        has_clock = self.settings.may_read_step and not self.settings.is_endless
        return Machine.of(self._with_true_ends(), *sizes, has_clock, forced)

    def _with_true_ends(self) -> Episodes:
        """If all episodes end at the horizon, that counts as a cut."""
        assert self.data is not None
        return replace(self.data, terminated=self.data.terminated & self.data.ends_early)

    def _top_reward(self, machine: Machine) -> float:
        """As for any learner, a range that every reward tops moves up to them."""
        (low, top), known = self.spec.reward_range or (0, 0), self.spec.observation_reward
        if known is not None:
            return float(top + np.max(known))
        return float(
            machine.levels[0] + top - low if machine.levels[0] >= top and not machine.has_end else top
        )

    def _proven(self) -> Hidden:
        """The latest hidden states, unless their plan has hardly played, or has trailed the one before."""
        new, old = self.hidden, self.former
        if new.policy is None or old.policy is None:
            return new
        turns = self._with_former()
        is_tried = turns.recent(HIDDEN)[1] >= self._schedule.later_round(new.episodes, True)
        return new if is_tried and turns.lead(HIDDEN, FORMER) >= -_SETBACK * self._spread else old

    def _with_former(self) -> Turns:
        """The turns, in which only the latest plan's rounds count as hidden."""
        turns = Turns(self.turns, self.history).renamed(HIDDEN, FORMER, self.former.first, self.former.last)
        return turns.renamed(HIDDEN, PAST, 0, self.hidden.first)

    def _grow(self, machine: Machine) -> None:
        policy, counts, rounds = None, None, len(self.turns)
        if grown := self._grown(machine):
            growth, counts = grown
            model = growth.model(growth.in_capacity(counts))
            policy = plan(model, *self.settings.task, seconds=None, sweeps=SWEEPS).policy
            policy = widened(policy, room_for(policy.successors.shape))
        if self._proven() is self.hidden:
            self.former = self.hidden._replace(last=rounds)
        self.hidden = Hidden(policy, self.episodes, counts, rounds)

    def _grown(
        self, machine: Machine, is_needed: bool = False, start: Distributions | None = None
    ) -> tuple[Growth, Distributions] | None:
        """The counts of hidden states, if those are needed or beat the memory model.

        Those of `start` are only refitted, unless they then lose or the episodes have outgrown their tables.
        """
        if not (is_needed or machine.may_hide_states):
            return None
        data = replace(self._with_true_ends(), names=self._names)
        spec, key = self.spec, jax.random.fold_in(jax.random.wrap_key_data(self.key_data), self.episodes)
        form = Form(None, spec.actions, spec.observations, self.settings.stationary, spec.emits_by_action)
        growth = Growth(data, form, key, _ROOM)
        found = growth.refitted(start) if start is not None else None
        counts, merit, _ = found or growth(machine.cues)
        if is_needed or merit.score > merit_of(machine, counts.reward is not None).score:
            return growth, counts
        return self._grown(machine) if found else None
