"""The one loop as pure functions: fit, form the confidence set, select a policy, explore with it."""

import dataclasses
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from omle_jax.agents.algorithms import Algorithm, algorithm_for
from omle_jax.agents.estimator import Estimate, Estimator
from omle_jax.agents.kept import kept
from omle_jax.agents.radii import Evidence
from omle_jax.agents.recommendation import Recommender, Tried
from omle_jax.agents.records import Round
from omle_jax.agents.schedule import Schedule
from omle_jax.agents.selectors.selector import Selector, Task
from omle_jax.agents.setup import Setup
from omle_jax.agents.status import Status, check_played, check_status, status_of
from omle_jax.core.batching import capacity_for, pad
from omle_jax.core.buffer import Buffer
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, array_module, as_numbers, check_count, check_key, is_traced
from omle_jax.core.limits import MAX_EPISODES, check_size
from omle_jax.core.matching import numbers_as_labels
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import as_leaf
from omle_jax.core.types import AnyArray, Integer
from omle_jax.envs.adapters import environment
from omle_jax.inference.tables import Model, System, built, policy_for, system_of
from omle_jax.inference.unbatched import anywhere
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import check_attainable
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet, Constraint
from omle_jax.solvers.families import templates
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.families.rewards import placed
from omle_jax.solvers.fitting.problem import family_of, hints_for, least_sigma
from omle_jax.solvers.fitting.seen_states import unless_nothing_is_hidden

_CHUNK = 64  # episodes, for many models under vmap
_LEAST_CAPACITY, _LEAST_BATCH = 256, 32  # so that small runs and batches share their programs
_MOST_COUNTED = 2**30
_STATIC = {"static": True}


class State(NamedTuple):
    """All that an agent knows: a pytree of arrays whose shapes never change.

    Attributes:
        episodes: how many it has been given.
        key_data: the source of `train`'s randomness, and of the final fit's.
        estimate: the episodes, and the models fitted to them.
        constraint: any counts that the confidence set keeps of its own.
        policy: the one chosen by the latest `select`, without its exploration.
        is_pending: whether no `update` has followed that.
        last: the policy of the round before.
        tried: those of the largest rounds.
    """

    episodes: Array
    key_data: Array
    estimate: Estimate
    constraint: Constraint
    policy: Policy
    is_pending: Array
    last: Policy
    tried: Tried

    def keys(self) -> PRNGKeyArray:
        """For this round's selection, play and fit."""
        return jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(self.key_data), self.episodes), 3)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Agent:
    """A learner as pure functions over a `State`, for `jit`, `vmap` and `scan`. Make one with `of`.

    It is a pytree, whose leaves are its numbers and its template.
    """

    estimator: Estimator
    algorithm: Algorithm
    schedule: Schedule
    episodes: Int[AnyArray, ""]  # to play in all
    task: Task = field(metadata=_STATIC)
    first_round: int = field(metadata=_STATIC)  # of uniform play; 0 where the model class needs none
    capacity: int = field(metadata=_STATIC)  # in distinct episodes
    rounds: int = field(metadata=_STATIC)  # the most that a run can take
    recommender: Recommender = field(default=Recommender(), metadata=_STATIC)

    @classmethod
    def of(cls, world: object, *, episodes: int, env_params: PyTree = None, **settings: Any) -> "Agent":
        """An agent for a world, of which it reads only the spec: the sizes, labels and declared rewards.

        `learner="omle"` is OMLE, from Liu, Chung, Szepesvári and Jin (2022), *When is partially
        observable reinforcement learning not scary?*

        Args:
            world: a model, or a Gymnasium or gymnax-style environment. A simulator's models get an end state.
            episodes: the most that the agent will be given, and the number that `train` plays.
            env_params: for a gymnax-style environment, in place of its `default_params`.
            **settings: `horizon`, `states`, `learner`, `init` and the others of `learn`. `alpha`, `beta`,
                `delta`, `epsilon`, `operator_radius`, `growth` and `reward_range` may be traced.
        """
        spec = environment(world, env_params).spec
        spec = dataclasses.replace(spec, terminates=spec.terminates in (None, True))
        if (setup := Setup.of(spec, **settings)).settings.is_endless:
            raise InputError(
                "an Agent needs horizon=, the number of actions in an episode, since a plan without one"
                f" cannot be traced: give horizon={setup.settings.horizon} and then call plan on the fitted"
                " model, or use learn, which does both"
            )
        return cls.set_up(setup, check_count("episodes", episodes, 1, MAX_EPISODES))

    @classmethod
    def set_up(cls, setup: Setup, episodes: int, capacity: int | None = None) -> "Agent":
        """By default its buffer holds all the episodes, even if no two are alike."""
        spec, settings, init = setup
        if isinstance(settings.states, str):
            raise InputError("an Agent's shapes are fixed, so give it a number of states, or use learn")
        template, top = templates.for_world(spec, settings.states, settings.horizon, init)
        if is_free := isinstance(template, POMDP | KrausPSR):
            template = dataclasses.replace(template, discount=settings.discount)
        system, algorithm, schedule = system_of(template), algorithm_for(settings), Schedule(settings.growth)
        system.check_horizon("an episode", settings.horizon)
        check_attainable(system, 0 if is_traced(settings.alpha) else float(settings.alpha), settings.m)
        jax.eval_shape(lambda: algorithm.constraint.empty(system, top is not None))  # which may refuse it
        capacity = capacity_for(max(capacity or episodes, _LEAST_CAPACITY))
        check_size("the buffer of episodes", capacity, settings.horizon + 1, system.dimensions or 1)
        has_own_rewards = init is not None and built(init).has_rewards
        estimator = Estimator(
            family=family_of(template, Assumptions()),
            alpha=least_sigma(settings.alpha),
            reward_range=None if top is None else as_leaf(as_numbers("reward_range", spec.reward_range)),
            m=settings.m,
            hints=hints_for(template, _CHUNK, is_from_spec=init is None),
            stationary=system.horizon is None,
            has_guess=init is not None,
            trusts_rewards=top is None and algorithm.needs_rewards and not has_own_rewards,
            forecasts=getattr(algorithm.radius, "needs_forecast", False),
        )
        # A model class of the user's own can be acted on at once. Free tables first need some uniform play.
        first = schedule.first_round(settings.states, system.actions, settings.horizon) if is_free else 0
        rounds = schedule.most_rounds(episodes, algorithm.trial_rounds)
        total = np.array(episodes, np.int32)
        return cls(estimator, algorithm, schedule, total, settings.task, first, capacity, rounds)

    def init(self, key: PRNGKeyArray) -> State:
        """The state before any episode."""
        return _init(self, check_key(key))

    def select(self, state: State, key: PRNGKeyArray) -> tuple[State, Policy, Round[Array, Array]]:
        """The new state, the policy to play with its exploration, and the facts of the choice.

        The `Round` has the number of `episodes` to play before the next `update`, and no `mean_return` yet.
        """
        self._check(state)
        is_first = self.first_round > 0 and not is_traced(fits := state.estimate.fits) and int(fits) == 0
        return _select(self, state, check_key(key), is_first)

    def update(self, state: State, episodes: Episodes, key: PRNGKeyArray) -> State:
        """The state with these episodes too, and fitted again. Those of weight 0 are left out.

        A fault raises if the episodes are concrete. Under a trace it makes the recommendation NaN.
        """
        self._check(state)
        after = self.record(state, self.admitted(state, episodes))
        if not is_traced(after) and after.estimate.buffer.has_overflowed:
            check_status(Status.NEEDS_ROOM, self.estimator)
        after = self.refit(after, check_key(key))
        check_status(status_of(self.estimator, after.estimate), self.estimator)
        return after

    def recommend(self, state: State) -> Policy:
        """The best policy for the fit, after a longer search for that than a round can afford."""
        self._check(state)
        state = self.final_fit(state)
        return self.conclude(state, status_of(self.estimator, state.estimate))[0]

    def model(self, state: State) -> Model:
        """The fit so far."""
        self._check(state)
        return self.estimator.family.given(state.estimate.statistics).model(state.estimate.fit.params)

    def expecting(self, has_gaps: bool) -> "Agent":
        """For a world that misses no observation, it need compile no code for one."""
        hints = self.estimator.hints._replace(has_gaps=has_gaps)
        return dataclasses.replace(self, estimator=dataclasses.replace(self.estimator, hints=hints))

    def admitted(self, state: State, episodes: Episodes) -> Episodes:
        """The episodes as the buffer holds them."""
        system, data = eqx.filter_eval_shape(_system, self, state), check_episodes(episodes).padded()
        xp = array_module(data)
        if data.rewards is None and not (self.algorithm.needs_rewards or self._scores_rewards(state, system)):
            data = dataclasses.replace(data, rewards=xp.zeros(data.actions.shape))
        check_played(data, self.task.horizon)
        data = placed(system, numbers_as_labels(data, system.names) if xp is np else data)
        return pad(
            data, capacity_for(max(len(data), _LEAST_BATCH)) if xp is np else len(data), self.task.horizon, xp
        )

    def record(self, state: State, batch: Episodes) -> State:
        """The first half of `update`, for `admitted` episodes."""
        episodes, buffer = _record(state.episodes, state.estimate.buffer, batch)
        return state._replace(episodes=episodes, estimate=state.estimate._replace(buffer=buffer))

    def refit(self, state: State, key: PRNGKeyArray, is_final: bool | Array = False) -> State:
        """The second half."""
        return _refit(self, state, key, array_module(is_final).asarray(is_final))

    def final_fit(self, state: State) -> State:
        return self.refit(state, jax.random.wrap_key_data(state.key_data), True)

    def conclude(self, state: State, status: Integer = Status.DONE) -> tuple[Policy, Model]:
        """The policy to recommend and the model to report, for the fit as it stands."""
        return _conclude(self, state, array_module(status).asarray(status, np.int32))

    def confidence_set(self, state: State) -> ConfidenceSet:
        estimate, radius, system = state.estimate, self.algorithm.radius, _system(self, state)
        problem = self.estimator.problem(estimate)
        sizes = (system.states, system.actions, system.observations)
        facts = (
            state.episodes,
            problem.total(estimate.fit.log_probs),
            estimate.forecast,
            problem.family.free_parameters(),
        )
        if (beta := jnp.asarray(radius(Evidence(*facts, *sizes, self.task.horizon)), problem.dtype)).ndim:
            raise InputError(f"a radius must give one number, not an array of shape {list(beta.shape)}")
        forgives = getattr(radius, "forgives_merging", False) and not problem.stationary
        merged = estimate.merged._replace(loss=estimate.merged.loss * forgives)
        return ConfidenceSet(problem, estimate.fit, beta, merged, estimate.chosen, state.constraint)

    def _check(self, state: object) -> None:
        if not isinstance(state, State):
            raise InputError(
                f"expected the state from init, update or select(...)[0], not a {type(state).__name__}"
            )
        if state.estimate.buffer.episodes.actions.shape != (self.capacity, self.task.horizon):
            raise InputError("this state is another agent's, or a stack of states, which needs jax.vmap")

    def _scores_rewards(self, state: State, system: System) -> bool:
        """Whether rewards of zero would be evidence, against the model or against the rewards so far."""
        if state.estimate.statistics.levels is None:
            return system.rewards.is_evidence
        return not is_traced(paid := state.estimate.buffer.episodes.rewards) and bool(
            np.any(np.asarray(paid))
        )


def _system(agent: Agent, state: State) -> System:
    return agent.estimator.system(state.estimate)


@eqx.filter_jit
def _choose(selector: Selector, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
    """As a program of its own, it is traced once for its shapes and for its use."""
    if not isinstance(choice := selector(confidence, task, key), Choice) or not isinstance(
        choice.policy, Policy
    ):
        raise InputError(f"a selector must return confidence.choice(policy), not a {type(choice).__name__}")
    if (choice.policy.horizon, choice.policy.discount_or(task.discount)) != task:
        raise InputError(
            f"the selector's policy must have the horizon {task.horizon} and the discount {task.discount:g}"
        )
    system = confidence.system()
    policy = policy_for(dataclasses.replace(choice.policy, discount=task.discount), system).named(
        system.names
    )
    policy = jax.tree.map(
        lambda x: jnp.asarray(x, system.dtype if eqx.is_inexact_array(x) else jnp.int32), policy
    )
    return Choice(policy, *(jnp.asarray(each, system.dtype) for each in choice[1:]))


def _uniform(like: Policy) -> Policy:
    blank = jax.tree.map(jnp.zeros_like, like)
    even = (jnp.full_like(each, 1 / each.shape[-1]) for each in (blank.action_probs, blank.entry_probs))
    return dataclasses.replace(blank, action_probs=next(even), entry_probs=next(even))


@kept
def _init(agent: Agent, key: PRNGKeyArray) -> State:
    estimator = agent.estimator
    system = system_of(estimator.family.template)
    estimate = estimator.init(
        Buffer.empty(agent.capacity, agent.task.horizon, system.dimensions, system.dtype)
    )
    constraint, nothing = agent.algorithm.constraint.empty(system, False), jnp.int32(0)
    blank = State(nothing, jax.random.key_data(key), estimate, constraint, *[None] * 4)  # type: ignore[arg-type]
    policy = _uniform(_choose(agent.algorithm.selector, agent.confidence_set(blank), agent.task, key).policy)
    tried = jax.tree.map(lambda x: jnp.stack([x] * agent.recommender.rounds), Tried(policy, nothing))
    return blank._replace(policy=policy, is_pending=jnp.bool_(False), last=policy, tried=tried)


@eqx.filter_jit
def _select(agent: Agent, state: State, key: PRNGKeyArray, is_first: bool) -> tuple[State, Policy, Round]:
    confidence, schedule = agent.confidence_set(state), agent.schedule
    has_model = (state.estimate.fits > 0) | (agent.first_round == 0)
    uniform = Choice(_uniform(state.policy), confidence.previous, *[jnp.zeros_like(confidence.beta)] * 3)
    choose = partial(_choose, agent.algorithm.selector, confidence, agent.task, key)
    # A round known to be uniform compiles no selector, as its episodes may yet change the model's form.
    choice = uniform if is_first else jax.lax.cond(anywhere(has_model), choose, lambda: uniform)
    choice = optax.tree.where(has_model, choice, uniform)

    has_last = state.tried.episodes[0] > 0
    is_trial = agent.algorithm.trial_rounds and has_last & schedule.is_risky(confidence, choice, state.last)
    count = jnp.where(has_model, schedule.later_round(state.episodes, is_trial), agent.first_round)
    # A chosen model that is likelier than the fit is the new fit; the next search starts from it.
    surplus, problem = jax.nn.relu(-choice.gap), confidence.problem
    facts = (
        confidence.beta + confidence.merged.loss,
        problem.total(confidence.fit.log_probs) + surplus,
        choice.gap + surplus,
        problem.revealing(choice.params),
        choice.multiplier,
        choice.value,
    )
    record = Round(
        jnp.minimum(count, jax.nn.relu(agent.episodes - state.episodes)),
        jnp.full_like(surplus, jnp.nan),
        *(jnp.where(has_model, each, jnp.nan) for each in facts),
    )
    if not isinstance(played := agent.algorithm.explorer(choice.policy), Policy):
        raise InputError(f"an explorer must return a Policy, not a {type(played).__name__}")
    estimate = state.estimate._replace(chosen=choice.params)
    return state._replace(estimate=estimate, policy=choice.policy, is_pending=jnp.bool_(True)), played, record


@jax.jit
def _record(episodes: Array, buffer: Buffer, batch: Episodes) -> tuple[Array, Buffer]:
    return episodes + jnp.minimum(_count(batch), _MOST_COUNTED - episodes), buffer.add(batch)


def _count(episodes: Episodes) -> Array:
    return jnp.ceil(episodes.weights.sum()).clip(max=_MOST_COUNTED).astype(jnp.int32)


@eqx.filter_jit
def _refit(agent: Agent, state: State, key: PRNGKeyArray, is_final: Array) -> State:
    recent, played = state.estimate.buffer.recent_episodes, agent.algorithm.explorer(state.policy)
    after_round = state._replace(
        constraint=state.constraint.updated(_system(agent, state), recent, played),
        is_pending=jnp.bool_(False),
        last=state.policy,
        tried=state.tried.add(state.policy, _count(recent)),
    )
    # Episodes that no `select` asked for, such as an old log, make no round.
    state = optax.tree.where(state.is_pending & ~is_final, after_round, state)
    return state._replace(estimate=agent.estimator.refit(state.estimate, key, is_final))


@kept
def _conclude(agent: Agent, state: State, status: Array) -> tuple[Policy, Model]:
    problem, fit = agent.estimator.problem(state.estimate), state.estimate.fit
    params = fit.params if agent.estimator.has_guess else unless_nothing_is_hidden(problem, fit)
    params = problem.family.reported(params)
    policy = agent.recommender(problem.family.tables(params), agent.task, state.tried)
    # A traced setting that is out of range has become NaN.
    settings = agent.algorithm, agent.schedule, agent.estimator.alpha, agent.estimator.reward_range
    are_valid = [~jnp.isnan(each).any() for each in jax.tree.leaves(eqx.filter(settings, eqx.is_array))]
    is_sound = ((status == Status.RUNNING) | (status == Status.DONE)) & jnp.array(are_valid).all()
    policy = dataclasses.replace(policy, action_probs=jnp.where(is_sound, policy.action_probs, jnp.nan))
    return policy, problem.family.model(params)
