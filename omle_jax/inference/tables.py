"""The model interface: anything that builds a POMDP or a PSR, which lays itself out as a `System`."""

import dataclasses
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from omle_jax.core.draws import pick
from omle_jax.core.errors import InputError
from omle_jax.core.labels import Names
from omle_jax.core.matching import policy_in
from omle_jax.core.policy import Policy
from omle_jax.core.termination import Termination
from omle_jax.core.tracing import at_step
from omle_jax.core.types import Integer
from omle_jax.inference.density import Density
from omle_jax.inference.effects import Effects, not_given
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.sums import short_sum

# GPUs and TPUs round float32 products unless each product asks them not to.
EXACT = jax.lax.Precision.HIGHEST


@runtime_checkable
class ModelClass(Protocol):
    """An `equinox.Module` that builds a POMDP from its parameters, differentiably. A POMDP builds itself."""

    def pomdp(self) -> Any: ...


@runtime_checkable
class Tabulated(Protocol):
    """An `equinox.Module` that lays itself out, as POMDPs and PSRs do."""

    def tables(self) -> "System": ...


Model = ModelClass | Tabulated
AnySystem = TypeVar("AnySystem", bound="System")


@runtime_checkable
class _Game(Protocol):
    players: int


@runtime_checkable
class _MarkovGame(_Game, Protocol):
    joint: Model


class Distributions(NamedTuple):
    """One array for each family of distributions in a POMDP, which lie along its last axis.

    The arrays may hold probabilities, logits, expected counts or masks. The last two may be None.
    """

    start: Any
    transition: Any
    emission: Any
    first_emission: Any
    reward: Any

    def on_host(self) -> "Distributions":
        """Probabilities in float64, with rows that sum to 1 in it."""
        return jax.tree.map(lambda p: (exact := np.asarray(p, float)) / exact.sum(-1, keepdims=True), self)


class System(eqx.Module):
    """What planning reads of any model: a state of S numbers, in which probabilities and rewards are linear.

    An axis K has a row for each action step, or one row that all steps share. `t` counts actions from 0.
    """

    rewards: Rewards
    horizon: int | None = eqx.field(static=True)  # None where the steps share their tables
    names: Names = eqx.field(static=True)
    termination: Termination = eqx.field(static=True)
    discount: float = eqx.field(static=True, kw_only=True, default=1.0)
    effects: Effects | None = eqx.field(kw_only=True, default=None)

    if TYPE_CHECKING:

        @property
        def shows_first_observation(self) -> bool: ...

        @property
        def start(self) -> Float[Array, " S"]: ...

    @property
    def states(self) -> int:
        return self.rewards.by_state.shape[-1]

    @property
    def actions(self) -> int:
        return self.rewards.by_state.shape[-2]

    @property
    def observations(self) -> int:
        return self.rewards.first.shape[-1]

    @property
    def dimensions(self) -> int | None:
        """The numbers in a vector observation, or None if observations are symbols."""
        return None

    @property
    def dtype(self) -> np.dtype:
        return self.rewards.by_state.dtype

    @abstractmethod
    def first_outcomes(self) -> Float[Array, "O+1 S"]:
        """The state after each o_0, times its probability. Row -1 is for a missing one."""

    @abstractmethod
    def probabilities(self, t: Array | int, mass: Float[Array, "S C"]) -> Float[Array, " C"]:
        """The probability that each of these states, before action t, has been multiplied by."""

    @abstractmethod
    def outcomes(self, t: Array, states: Float[Array, "S N"]) -> Float[Array, "S O+1 A N"]:
        """The same as `first_outcomes`, after each action from each of these states."""

    @abstractmethod
    def continued(self, t: Array, after: Float[Array, "N A O S"]) -> Float[Array, "N A S"]:
        """The value that follows each action, given the values `after` each observation."""

    @abstractmethod
    def continued_by(
        self, t: Array | int, action: Array, after: Float[Array, "N O S"]
    ) -> Float[Array, "N S"]:
        """The same for one action."""

    @abstractmethod
    def step_reward(self) -> Float[Array, "K A S"]:
        """The expected reward of an action in a state, that of the next observation included."""

    @abstractmethod
    def mean_of(self, levels: Float[Array, " R"]) -> Float[Array, "K A S"]:
        """The expected hidden reward, if its levels had these values."""

    def start_reward(self) -> Float[Array, ""]:
        """The expected reward of o_0, which no policy can change."""
        return jnp.sum(self.probabilities(0, self.first_outcomes()[:-1].T) * self.rewards.first)

    def highest_value(self, horizon: int, discount: float) -> Float[Array, ""]:
        """A value that no policy exceeds with these rewards, whatever the probabilities."""
        rewards = self.rewards
        hidden = rewards.by_state if rewards.values is None else rewards.values[None, None]
        each_step = (hidden.max((1, 2)) + rewards.by_observation.max(1))[:horizon]
        first = rewards.first.max() * self.shows_first_observation
        return first + jnp.sum(each_step * discount ** jnp.arange(horizon))

    def lets_episodes_end(self) -> Bool[Array, ""]:
        """Whether it has the end state, or an absorbing state that may stand for it."""
        return jnp.bool_(self.termination.has_end)

    @property
    def is_measured(self) -> bool:
        """Whether some of the evidence is real numbers."""
        return self.dimensions is not None or self.rewards.is_measured

    def check_given(self, what: str) -> None:
        """Refuse a model that has covariates, but no values for them."""
        if self.effects is not None and self.effects.given is None:
            raise not_given(what, self.names.covariates)

    def check_horizon(self, what: str, horizon: int | None) -> None:
        if self.horizon is None:
            return
        if horizon is None:
            raise InputError(
                f"{what} has no horizon, but the model has tables for {self.horizon} steps:"
                " it needs a model whose steps share their tables"
            )
        if horizon > self.horizon:
            raise InputError(f"{what} has {horizon} actions, but the model has tables for {self.horizon}")


class StateSystem(System):
    """A system whose state is a belief over hidden states. Its kinds hold the transition differently."""

    if TYPE_CHECKING:

        @property
        def probs(self) -> Distributions:
            """As in `Tables`, but the transition may be None."""

        @property
        def density(self) -> Density | None: ...

        @property
        def emits_by_action(self) -> bool: ...

    @abstractmethod
    def after(self, t: Array, states: Float[Array, "S N"]) -> Float[Array, "S A N"]:
        """Where each action takes each of these beliefs."""

    @abstractmethod
    def before(self, t: Array, arriving: Float[Array, "N A S"]) -> Float[Array, "N A S"]:
        """The value that follows each action, given that of arriving in each state."""

    @abstractmethod
    def predicted(self, t: Integer, action: Array, belief: Float[Array, " S"]) -> Float[Array, " S"]:
        """Where one action takes one belief."""

    @abstractmethod
    def next_state(self, t: Integer, action: Array, state: Array, draw: Array) -> Array:
        """The state that follows, at a uniform draw."""

    @abstractmethod
    def transitions(self) -> list[Any]:
        """The first step's matrix for each action, on the host: a NumPy array or a SciPy sparse one."""

    def at(self, covariates: Float[Array, " C"]) -> "StateSystem":
        """The tables for these values."""
        assert self.effects is not None and self.names.covariates is not None
        probs = self.probs
        logs = probs._replace(start=jnp.log(probs.start), transition=jnp.log(probs.transition))
        logs = self.effects.shifted(logs, jnp.asarray(self.names.covariates.expanded(covariates)))
        probs = probs._replace(start=jax.nn.softmax(logs.start), transition=jax.nn.softmax(logs.transition))
        return dataclasses.replace(self, probs=probs, effects=None)  # type: ignore[call-arg]

    @property
    def dimensions(self) -> int | None:
        return None if self.density is None else self.density.dimensions

    @property
    def shows_first_observation(self) -> bool:
        return self.probs.first_emission is not None

    def first_outcomes(self) -> Float[Array, "O+1 S"]:
        if not self.shows_first_observation:
            return jnp.zeros((self.observations + 1, self.states), self.dtype).at[-1].set(self.start)
        return jnp.pad(self.probs.first_emission.T * self.start, ((0, 1), (0, 0)))

    def probabilities(self, t: Array | int, mass: Float[Array, "S C"]) -> Float[Array, " C"]:
        return short_sum(mass, 0)

    def outcomes(self, t: Array, states: Float[Array, "S N"]) -> Float[Array, "S O+1 A N"]:
        predicted = self.after(t, states)
        factors = jnp.moveaxis(at_step(self.probs.emission, t), 0, 2)
        return predicted[:, None] * jnp.pad(factors, ((0, 0), (0, 1), (0, 0)), constant_values=1)[..., None]

    def continued(self, t: Array, after: Float[Array, "N A O S"]) -> Float[Array, "N A S"]:
        return self.before(t, short_sum(after * jnp.swapaxes(at_step(self.probs.emission, t), 1, 2), 2))


class Tables(StateSystem):
    """A POMDP in the one layout that inference, planning and sampling read. Its state is a belief.

    An axis B has a row for each action, or one that all actions share. The arrays of `probs` are:

        start [S], transition [K, A, S, S], emission [K, B, S, O],
        first_emission [S, O] or None, reward [K, A, S, R] over `rewards.values` or None.

    With a `density`, what a state emits is one of its O components, and a vector drawn from that is seen.
    """

    probs: Distributions
    density: Density | None
    emits_by_action: bool = eqx.field(static=True)
    shows_state: bool = eqx.field(static=True)  # whether the emission is known to be the identity

    @property
    def start(self) -> Float[Array, " S"]:
        return self.probs.start

    def after(self, t: Array, states: Float[Array, "S N"]) -> Float[Array, "S A N"]:
        return jnp.einsum("asu,sn->uan", at_step(self.probs.transition, t), states, precision=EXACT)

    def before(self, t: Array, arriving: Float[Array, "N A S"]) -> Float[Array, "N A S"]:
        return jnp.einsum("asu,nau->nas", at_step(self.probs.transition, t), arriving, precision=EXACT)

    def predicted(self, t: Integer, action: Array, belief: Float[Array, " S"]) -> Float[Array, " S"]:
        return jnp.dot(belief, at_step(self.probs.transition, t)[action], precision=EXACT)

    def next_state(self, t: Integer, action: Array, state: Array, draw: Array) -> Array:
        return pick(at_step(self.probs.transition, t)[action, state], draw)

    def transitions(self) -> list[Any]:
        return list(np.asarray(self.probs.transition)[0])

    def mean_of(self, levels: Float[Array, " R"]) -> Float[Array, "K A S"]:
        return jnp.sum(self.probs.reward * levels, axis=-1)

    def lets_episodes_end(self) -> Bool[Array, ""]:
        stays = jnp.diagonal(self.probs.transition, axis1=2, axis2=3)
        return jnp.any(stays > 1 - 1e-6, axis=0).all(0).any() | self.termination.has_end

    def step_reward(self) -> Float[Array, "K A S"]:
        on_arrival = jnp.sum(self.probs.emission * self.rewards.by_observation[:, None, None], axis=-1)
        return self.rewards.by_state + jnp.sum(self.probs.transition * on_arrival[:, :, None], axis=-1)

    def continued_by(
        self, t: Array | int, action: Array, after: Float[Array, "N O S"]
    ) -> Float[Array, "N S"]:
        arriving = short_sum(after * at_step(self.probs.emission, t)[action * self.emits_by_action].T, 1)
        return jnp.dot(arriving, at_step(self.probs.transition, t)[action].T, precision=EXACT)


def policy_for(policy: Policy, system: System) -> Policy:
    """The policy with a model's axes, after checking that it can run there."""
    system.check_horizon("the policy", policy.horizon)
    system.check_given("a policy")
    return policy_in(policy, system)


def built(model: Model) -> Any:
    """The POMDP or the PSR that a model is, or builds."""
    return model.pomdp() if isinstance(model, ModelClass) else model


def as_one_agent(model: Any) -> Model:
    """A POMG as the POMDP of someone who sees and does everything. A model stays itself."""
    return model.joint if not isinstance(model, Model) and isinstance(model, _MarkovGame) else model


def system_of(model: Model) -> System:
    """The model's layout, built by one compiled program."""
    if isinstance(model, eqx.Module) and isinstance(model, Model):
        return _system_of(model)
    name = type(model).__name__
    if isinstance(model, _Game):
        hint = ": its POMDP of joint actions, without rewards, is game.joint" * isinstance(model, _MarkovGame)
        raise InputError(f"this is for a model of one agent, not a {name}{hint}")
    hint = ": give its .model" * isinstance(getattr(model, "model", None), Model)
    raise InputError(
        f"expected a POMDP, a PSR, or an equinox.Module whose pomdp() builds a POMDP, not {name}{hint}"
    )


def dense_system_of(model: Model) -> System:
    """The same, for what reads or fits every entry of a transition."""
    if isinstance(system := system_of(model), StateSystem) and not isinstance(system, Tables):
        raise InputError(
            f"this needs a dense POMDP, and the model is a SparsePOMDP of {system.states:,} states:"
            " its dense() gives one, if that is within the size limit"
        )
    return system


def state_system_of(model: Model) -> StateSystem:
    """The same, for what needs hidden states."""
    return _with_states(system_of(model), model)


def tables_of(model: Model) -> Tables:
    """The same, for what needs both."""
    return cast(Tables, _with_states(dense_system_of(model), model))


def _with_states(system: System, model: Model) -> StateSystem:
    if not isinstance(system, StateSystem):
        raise InputError(
            f"this needs a model with hidden states, and a {type(built(model)).__name__} has none"
        )
    return system


@eqx.filter_jit
def _system_of(model: Model) -> System:
    with jax.default_matmul_precision("highest"):  # for the products in a user's own model
        found = built(model)
    if not isinstance(found, Tabulated):
        raise InputError(f"{type(model).__name__}.pomdp() must return a POMDP, not {type(found).__name__}")
    return found.tables()
