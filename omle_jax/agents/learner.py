"""An agent on the host, with its state and its records: `ask` and `tell`."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.agents import endless, growth
from omle_jax.agents.agent import Agent, State
from omle_jax.agents.auto import AutoLearner
from omle_jax.agents.records import Pending, Request, Round, Run
from omle_jax.agents.settings import may_size_itself
from omle_jax.agents.setup import Setup
from omle_jax.agents.status import Status, check_status, status_of
from omle_jax.agents.training import Rounds, mean_return
from omle_jax.core.defaults import AUTO
from omle_jax.core.episodes import Episodes, check_episodes
from omle_jax.core.errors import InputError, is_traced
from omle_jax.core.labels import Names, count_and_labels
from omle_jax.core.matching import origin_for
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.core.tracing import take
from omle_jax.core.types import Integer, Label
from omle_jax.core.variables import Variables
from omle_jax.inference.tables import Model

_UNLIMITED = 2**31 - 1
_ROUNDS_AT_ONCE = 32


@dataclass(eq=False, repr=False)
class Learner:
    """The loop in your hands: `ask` for a policy, play it, and `tell` the episodes. Begin with `start`.

    `save` keeps all of it at any point, and the loaded learner goes on exactly as this one would.
    """

    setup: Setup
    agent: Agent
    state: State
    history: tuple[Round[int, float], ...] = ()
    policies: tuple[Policy, ...] = ()
    pending: Pending[Policy, Round[int, float]] | None = None

    @classmethod
    def start(
        cls,
        *,
        actions: int | Sequence[Label],
        key: PRNGKeyArray,
        horizon: int | None = None,
        observations: int | Sequence[Label] | None = None,
        dimensions: int | Sequence[str] | Mapping[str, Any] | None = None,
        init: Model | None = None,
        reward_range: tuple[float, float] = (0, 1),
        first_observation: bool = True,
        emits_by_action: bool | None = None,
        **settings: Any,
    ) -> "Learner | AutoLearner":
        """A learner that has seen nothing.

        Args:
            actions: their number, or their labels.
            key: the source of the learner's randomness.
            horizon: the most actions in an episode. A discount below 1 can do without, as in `learn`.
            observations: their number, or their labels. Give this or `dimensions`.
            dimensions: of a vector observation: their number, their names, or by name each one's kind:
                "measurement", "count" or a list of labels.
            init: a model whose form to learn, as in `fit`.
            reward_range: the least and the most that a step may pay. It widens with what is seen.
            first_observation: whether anything is seen before the first action.
            emits_by_action: whether an observation may depend on the action as well as on the state. By
                default a symbol does where there is no first observation.
            **settings: `states`, `learner`, `stationary`, `discount` and the others of `learn`.
        """
        action_count, action_labels = count_and_labels("actions", actions)
        if (observations is None) == (dimensions is None):
            raise InputError("give observations= for symbols, or else dimensions= for vectors")
        observation_count, observation_labels = count_and_labels(
            "observations", 1 if observations is None else observations
        )
        variables = Variables.of(dimensions) if isinstance(dimensions, Mapping) else None
        shown = variables.names if variables else dimensions
        length, columns = (None, None) if shown is None else count_and_labels("dimensions", shown)  # type: ignore[arg-type]
        spec = Spec(
            action_count,
            observation_count,
            emits_by_action=not (first_observation or length),
            shows_first_observation=bool(first_observation),
            names=Names(None, action_labels, observation_labels, columns, variables=variables),
            dimensions=length,
        )
        settings |= {"horizon": horizon, "emits_by_action": emits_by_action}
        if dimensions is None and settings.get("states") is None and may_size_itself(init=init, **settings):
            settings["states"] = AUTO
        setup = Setup.of(spec, init=init, reward_range=reward_range, **settings)
        return AutoLearner.of(setup, key) if setup.settings.states == AUTO else cls.of(setup, key)

    @classmethod
    def of(cls, setup: Setup, key: PRNGKeyArray, capacity: int = 1024, has_gaps: bool = True) -> "Learner":
        """Its buffer holds this many distinct episodes at first, and doubles as it needs to."""
        agent = dataclasses.replace(Agent.set_up(setup, _UNLIMITED, capacity), rounds=_ROUNDS_AT_ONCE)
        agent = agent.expecting(has_gaps)
        if is_traced(state := agent.init(key)):
            raise InputError("learn and Learner run on the host: under jit or vmap, use Agent.of and train")
        return cls(setup, agent, state)

    def __repr__(self) -> str:
        return f"Learner(episodes={self.episodes})"

    @property
    def episodes(self) -> int:
        """How many it has been told."""
        return int(self.state.episodes)

    def ask(self) -> Request[Policy]:
        """The policy to play next. Until `tell`, asking again gives the same."""
        if self.pending is None:
            self.state, _, record = self.agent.select(self.state, _keys(self.state)[0])
            self.pending = Pending(self.state.policy, _as_numbers(record))
        return Request(self.agent.algorithm.explorer(self.pending.policy), self.pending.record.episodes)

    def tell(self, episodes: Episodes) -> None:
        """Learn from episodes, in any number. Told without `ask`, as an old log is, they make no round."""
        trial = dataclasses.replace(self)  # so that a refusal changes nothing
        episodes = check_episodes(episodes).padded()
        if self.setup.settings.is_endless:
            episodes = endless.cut_off(episodes, self.agent.task.horizon)
        trial.take_origin(episodes)
        while True:
            state = trial.agent.record(trial.state, trial.agent.admitted(trial.state, episodes))
            if not trial.mend(status_of(trial.agent.estimator, state.estimate)):
                break
        paid = float(_mean_return(state, self.agent.task.discount))
        trial.state = trial.agent.refit(state, _keys(self.state)[2])
        trial.mend(status_of(trial.agent.estimator, trial.state.estimate))
        if self.pending is not None:
            record = self.pending.record._replace(episodes=trial.episodes - self.episodes, mean_return=paid)
            trial.history, trial.policies = (*self.history, record), (*self.policies, self.pending.policy)
        vars(self).update(vars(trial), pending=None)

    def result(self) -> Run:
        """The recommendation so far. Learning can go on afterwards."""
        if self.episodes == 0:
            raise InputError("the learner has no result before it is told some episodes")
        return self.concluded(self.agent.final_fit(self.state))

    def concluded(self, state: State) -> Run:
        (policy, model), settings = self.agent.conclude(state), self.setup.settings
        if settings.is_endless:
            policy = endless.recommend(model, settings.discount, state.tried, self.agent.recommender)
        return Run(policy, model, self.history, self.policies, settings)

    def absorb(self, rounds: Rounds) -> Run | None:
        """Take over what `run_rounds` played, from the host. Gives the run if it is over."""
        played = range(rounds.played)
        self.history += tuple(_as_numbers(take(rounds.history, at)) for at in played)
        self.policies += jax.device_put(tuple(take(rounds.policies, at) for at in played))
        self.state, self.pending = rounds.state, None
        self.mend(rounds.status)
        if rounds.status != Status.DONE:
            return None
        return self.concluded(rounds.state)

    def take_origin(self, data: Episodes) -> None:
        """Measure vectors from where the first episodes lie, if float32 would otherwise blur them."""
        spec, is_open = self.setup.spec, data.centred and self.setup.init is None and not self.episodes
        if is_open and spec.names.origin is None and data.dimensions == spec.dimensions:
            names = spec.names._replace(origin=origin_for(data, spec.names))
            self.setup = self.setup._replace(spec=dataclasses.replace(spec, names=names))
            key, has_gaps = jax.random.wrap_key_data(self.state.key_data), self.agent.estimator.hints.has_gaps
            fresh = Learner.of(self.setup, key, self.agent.capacity, has_gaps)
            self.agent, self.state = fresh.agent, fresh.state._replace(is_pending=self.state.is_pending)

    def mend(self, status: Integer) -> bool:
        """Grow if that is what the episodes need, and say so. Raise if nothing would help."""
        if status == Status.NEEDS_ROOM:
            self.agent = dataclasses.replace(self.agent, capacity=2 * self.agent.capacity)
            self.state = growth.with_capacity(jax.device_get(self.state), self.agent.capacity)
        elif status == Status.NEEDS_END:
            self.setup = self.setup._replace(spec=dataclasses.replace(self.setup.spec, terminates=True))
            fresh = Learner.of(self.setup, jax.random.wrap_key_data(self.state.key_data), self.agent.capacity)
            self.agent = fresh.agent
            self.state = growth.with_end(
                jax.device_get(self.state), fresh.agent, fresh.state, self.setup.spec.names
            )
        else:
            check_status(status, self.agent.estimator)
        return status in (Status.NEEDS_ROOM, Status.NEEDS_END)


def _as_numbers(record: Round[Array, Array]) -> Round[int, float]:
    return Round(*(each.item() for each in jax.device_get(record)))


_keys = jax.jit(lambda state: tuple(state.keys()))
_mean_return = eqx.filter_jit(mean_return)
