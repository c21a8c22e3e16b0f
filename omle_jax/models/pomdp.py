"""The POMDP with finitely many states, as a differentiable module."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.errors import (
    InputError,
    array_module,
    as_numbers,
    check_distributions,
    check_number,
    is_traced,
    refuse_any,
)
from omle_jax.core.labels import Labels, Names, checked_labels, position_of
from omle_jax.core.limits import check_rewards, rounded_rewards
from omle_jax.core.termination import Termination
from omle_jax.core.types import AnyArray, ByLabel, Numbers
from omle_jax.inference.density import Components, Density
from omle_jax.inference.effects import Effects, features_at
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.tables import Distributions, Tables
from omle_jax.models import covariates
from omle_jax.models.panels import as_text
from omle_jax.models.shapes import check_shapes

_NO_REWARD_ON_VECTORS = "a vector observation cannot carry a reward: use state_reward"


class POMDP(eqx.Module):
    """A POMDP whose every distribution is a softmax of finite, trainable logits. Build it with `from_probs`.

    An exact zero is a false entry of `support`, so no gradient step can move it.
    """

    logits: Distributions
    support: Distributions
    reward: Float[Array, "*steps O"] | None
    known_state_reward: Float[Array, "*steps A S"] | None
    reward_values: Float[Array, " R"] | None
    log_reward_noise: Float[Array, "..."] | None = eqx.field(kw_only=True, default=None)
    density: Any = eqx.field(kw_only=True, default=None)
    effects: Effects | None = eqx.field(kw_only=True, default=None)
    names: Names = eqx.field(static=True, kw_only=True)
    termination: Termination = eqx.field(static=True, kw_only=True)
    stationary: bool = eqx.field(static=True, kw_only=True)
    emits_by_action: bool = eqx.field(static=True, kw_only=True)
    shows_state: bool = eqx.field(static=True, kw_only=True, default=False)
    density_is_by_state: bool = eqx.field(static=True, kw_only=True, default=False)
    interpolates_rewards: bool = eqx.field(static=True, kw_only=True, default=False)  # between its levels
    discount: float = eqx.field(static=True, kw_only=True, default=1.0)

    @classmethod
    def from_mdp(cls, start: Numbers, transition: Numbers, **rest: Any) -> "POMDP":
        """A model whose observation is its state, which fits by counting and plans by value iteration.

        The other arguments are those of `from_probs`. The observations take the states' names.
        """
        identity = _identity(start, transition, rest.get("stationary", True))
        rest = {"observation_names": rest.get("state_names"), **rest}
        return dataclasses.replace(cls.from_probs(start, transition, identity, **rest), shows_state=True)

    @classmethod
    def from_probs(
        cls,
        start: Numbers,
        transition: Numbers,
        emission: Numbers | None = None,
        *,
        density: Components | None = None,
        first_emission: Numbers | None = None,
        reward: Numbers | None = None,
        state_reward: Numbers | None = None,
        reward_noise: Numbers | None = None,
        reward_probs: Numbers | None = None,
        reward_values: Numbers | None = None,
        discount: float = 1.0,
        stationary: bool = True,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
        column_names: Sequence[str] | None = None,
    ) -> "POMDP":
        """A model from probabilities, which are checked unless they are traced.

        Args:
            start: [S].
            transition: [A, S, S], from the middle axis to the last.
            emission: [S, O], or [A, S, O] to depend on the action that led to the state.
            density: for vector observations, a module of O components. `emission` then says which one a
                state draws from, and by default each state has its own.
            first_emission: [S, O], for o_0 where emissions depend on the action. Without it o_0 is missing.
            reward: [O], paid with each observation, o_0 included.
            state_reward: [A, S], paid for an action in the state where it is taken.
            reward_noise: a number or [A, S]: the deviation of normal noise on `state_reward`. The rewards in
                episodes then count in the likelihood.
            reward_probs: [A, S, R], in place of `state_reward`: a distribution over `reward_values` [R].
                The rewards in episodes then count in the likelihood.
            discount: the weight of each reward relative to the one before, wherever no other is given.
            stationary: False gives every table but `start` and `first_emission` a leading step axis,
                H + 1 long for an [S, O] emission and for `reward`, and H long for the others.
        """
        is_by_state = density is not None and emission is None
        given = {
            "start": start,
            "transition": transition,
            "emission": _identity(start, transition, stationary) if is_by_state else emission,
            "first_emission": first_emission,
            "reward_probs": reward_probs,
            "reward": reward,
            "state_reward": state_reward,
            "reward_values": reward_values,
            "reward_noise": reward_noise,
        }
        arrays = {name: as_numbers(name, table) for name, table in given.items() if table is not None}
        sizes, emits_by_action = check_shapes({name: a.shape for name, a in arrays.items()}, stationary)
        distributions = list(given)[: len(Distributions._fields)]
        for name, array in arrays.items():
            (check_distributions if name in distributions else check_rewards)(name, array)
        if (noise := arrays.get("reward_noise")) is not None and not is_traced(noise):
            refuse_any("reward_noise", noise, noise <= 0, "is {}: a deviation must be positive")
        names = Names(
            checked_labels("state_names", state_names, sizes["S"]),
            checked_labels("action_names", action_names, sizes["A"]),
            checked_labels("observation_names", observation_names, sizes["O"]),
        )
        termination = Termination.of(names)
        if density is not None:
            dimensions = _check_density(density, sizes["O"] - termination.has_end, reward)
            names = names._replace(columns=checked_labels("column_names", column_names, dimensions))

        if termination.closing:
            _check_closing(termination.closing, arrays, density is not None)

        dtypes = (
            jax.dtypes.canonicalize_dtype(arrays[name].dtype) for name in distributions if name in arrays
        )
        dtype = jnp.result_type(float, *dtypes)
        probs = Distributions(*(arrays.get(name) for name in distributions))
        rewards = (
            rounded_rewards(name, arrays[name], dtype) if name in arrays else None
            for name in ("reward", "state_reward", "reward_values")
        )
        return cls(
            jax.tree.map(lambda table: jnp.asarray(_logits(table), dtype), probs),
            jax.tree.map(lambda table: jnp.asarray(table > 0), probs),
            *rewards,
            log_reward_noise=None if noise is None else jnp.log(jnp.asarray(noise, dtype)),
            density=density,
            density_is_by_state=is_by_state,
            names=names,
            termination=termination,
            stationary=bool(stationary),
            emits_by_action=emits_by_action,
            discount=check_number("discount", discount, 0, 1),
        )

    @property
    def states(self) -> int:
        return self.logits.start.shape[-1]

    @property
    def actions(self) -> int:
        return self.logits.transition.shape[-3]

    @property
    def observations(self) -> int:
        return self.logits.emission.shape[-1]

    @property
    def horizon(self) -> int | None:
        """The number of actions that per-step tables cover, or None if the tables are tied."""
        return None if self.stationary else self.logits.transition.shape[-4]

    @property
    def probs(self) -> Distributions:
        """All the probabilities, in the shapes given. With covariates, at their centre or `at` others."""
        logits, effects = self.logits, self.effects
        if effects is not None and effects.given is not None:
            logits = effects.shifted(logits, jax.lax.stop_gradient(effects.given))
        return _softmaxes(logits, self.support)

    @property
    def start(self) -> Array:
        return self.probs.start

    @property
    def transition(self) -> Array:
        return self.probs.transition

    @property
    def emission(self) -> Array:
        return self.probs.emission

    @property
    def first_emission(self) -> Array | None:
        return self.probs.first_emission

    @property
    def reward_probs(self) -> Array | None:
        return self.probs.reward

    @property
    def state_reward(self) -> Array | None:
        """The reward of each action in each state: as given, or the mean of `reward_probs`."""
        return self._state_reward(self.probs)

    @property
    def reward_noise(self) -> Array | None:
        return None if self.log_reward_noise is None else jnp.exp(self.log_reward_noise)

    @property
    def has_rewards(self) -> bool:
        return any(part is not None for part in (self.reward, self.known_state_reward, self.reward_values))

    @property
    def start_effects(self) -> dict[str, Array]:
        """By term, [S]: what one more of it adds to each state's log-odds against the first possible one."""
        return covariates.log_odds(self.effects, self.support, self.names)[0]

    @property
    def transition_effects(self) -> dict[str, Array]:
        """By term, [A, S, S]: the same for each move, against staying, or else the first possible move."""
        return covariates.log_odds(self.effects, self.support, self.names)[1]

    def with_effects(
        self,
        start: Mapping[str, Numbers] | None = None,
        transition: Mapping[str, Numbers] | None = None,
        centre: Mapping[str, float] | None = None,
    ) -> "POMDP":
        """The model with numeric covariates, which act by multinomial logit.

        Args:
            start: by covariate, [S]: what one more of it adds to each logit.
            transition: by covariate, [A, S, S] or [S, S]: likewise.
            centre: the covariates' values at which the model's own tables hold; by default 0.
        """
        effects, names = covariates.checked_effects(self.logits, start or {}, transition or {}, centre or {})
        return dataclasses.replace(self, effects=effects, names=self.names._replace(covariates=names))

    def at(self, values: Mapping[str, Any]) -> "POMDP":
        """The model for one whose covariates have these values, as planning, values and simulation need."""
        if self.effects is None or self.names.covariates is None:
            raise InputError("this model has no covariates")
        given = features_at(self.names.covariates, values).astype(self.effects.centre.dtype)
        return dataclasses.replace(self, effects=dataclasses.replace(self.effects, given=given))

    def with_probs(self, probs: Distributions) -> "POMDP":
        """The model with other probabilities, which must be positive on its support."""
        return dataclasses.replace(self, logits=jax.device_put(jax.tree.map(_logits, probs)))

    def with_rewards(self, reward: ByLabel | None = None, state_reward: ByLabel | None = None) -> "POMDP":
        """The model with these rewards in place of all that it has.

        Args:
            reward: [O], or a dict by observation.
            state_reward: [A, S], or a dict by action whose entries are a number or [S]. Whatever it says,
                nothing is paid once an episode has terminated.
        """
        if self.density is not None and reward is not None:
            raise InputError(_NO_REWARD_ON_VECTORS)
        reward = by_label("observation", reward, self.names.observations, self.observations)
        paid = by_label("action", state_reward, self.names.actions, self.actions)
        if isinstance(state_reward, Mapping) and paid.ndim == 1:
            paid = array_module(paid).repeat(paid[:, None], self.states, axis=1)
        steps = () if self.horizon is None else (self.horizon,)
        xp = array_module(reward, paid)
        if steps and reward is not None and as_numbers("reward", reward).ndim == 1:
            reward = xp.tile(xp.asarray(reward), (steps[0] + 1, 1))
        if steps and paid is not None and as_numbers("state_reward", paid).ndim == 2:
            paid = xp.tile(xp.asarray(paid), (*steps, 1, 1))
        checked = POMDP.from_probs(
            *self.probs[:3], reward=reward, state_reward=paid, stationary=self.stationary
        )
        check_end_pays_nothing(reward, self.termination)
        paid, ended = checked.known_state_reward, self.termination.has_ended(self.states)
        return dataclasses.replace(
            self,
            logits=self.logits._replace(reward=None),
            support=self.support._replace(reward=None),
            reward=checked.reward,
            known_state_reward=None if paid is None else jnp.where(ended, 0, paid),
            reward_values=None,
            log_reward_noise=None,
            interpolates_rewards=False,
        )

    def __str__(self) -> str:
        return repr(self) if is_traced(self) else as_text(self.tables())

    def pomdp(self) -> "POMDP":
        return self

    def tables(self) -> Tables:
        """The model in the layout that inference, planning and sampling read."""
        if self.logits.start.ndim != 1:
            raise InputError("this is a stack of models: map over it with equinox.filter_vmap")
        return self.tables_with(self.probs)

    def tables_with(self, probs: Distributions) -> Tables:
        """The tables of this model if it had the probabilities `probs`."""
        laid_out, dtype = self.lay_out(probs), probs.start.dtype
        reward = jnp.zeros(self.observations, dtype) if self.reward is None else self.reward.astype(dtype)
        steps = len(laid_out.transition)
        state_reward = self._state_reward(probs)
        state_reward = jnp.asarray(0 if state_reward is None else state_reward, dtype)
        shape, noise = (steps, self.actions, self.states), self.reward_noise
        rewards = Rewards.of(
            first=reward if reward.ndim == 1 else reward[0],
            by_observation=jnp.tile(reward, (steps, 1)) if reward.ndim == 1 else reward[1:],
            by_state=jnp.broadcast_to(state_reward, shape),
            values=self.reward_values,
            noise=None if noise is None else jnp.broadcast_to(noise.astype(dtype), shape),
            interpolates=self.interpolates_rewards,
        )
        return Tables(
            probs=laid_out,
            rewards=rewards,
            density=None if self.density is None else Density.of(self.density, self.density_is_by_state),
            effects=self.effects and self.effects.in_tables(laid_out.start, laid_out.transition),
            horizon=self.horizon,
            discount=self.discount,
            emits_by_action=self.emits_by_action,
            shows_state=self.shows_state,
            names=self.names,
            termination=self.termination,
        )

    def lay_out(self, probs: Distributions) -> Distributions:
        """Give `probs` the axes of `Tables`. The map is linear, so its transpose gathers counts back."""
        start, transition, emission, first, reward = probs
        if not self.emits_by_action:
            first, emission = (emission, emission) if self.stationary else (emission[0], emission[1:])
            emission = emission[..., None, :, :]
        if self.stationary:
            transition, emission, reward = jax.tree.map(lambda p: p[None], (transition, emission, reward))
        return Distributions(start, transition, emission, first, reward)

    def _state_reward(self, probs: Distributions) -> Array | None:
        if self.reward_values is None:
            return self.known_state_reward
        # About the level nearest to zero, an offset does not multiply the probabilities' rounding.
        nearest = jnp.clip(0, self.reward_values.min(), self.reward_values.max())
        return nearest + jnp.sum(probs.reward * (self.reward_values - nearest), axis=-1)


def _identity(start: Numbers, transition: Numbers, stationary: bool) -> np.ndarray:
    """The emission in which each state has an observation of its own."""
    shape = np.shape(as_numbers("transition", transition))
    steps = () if stationary or not shape else (shape[0] + 1,)
    return np.tile(np.eye(np.size(as_numbers("start", start)), dtype=np.float32), (*steps, 1, 1))


def _check_density(components: Components, count: int, reward: Numbers | None) -> int:
    """Gives the length of its vectors."""
    if reward is not None:
        raise InputError(_NO_REWARD_ON_VECTORS)
    if (density := Density.of(components)).count != count:
        raise InputError(f"the density has {density.count} components, but the states draw from {count}")
    return density.dimensions


def _check_closing(count: int, arrays: dict[str, Any], has_density: bool) -> None:
    if not has_density:
        raise InputError("closing states, such as 'ill (end)', are for vectors: a symbol's is '(end) cured'")
    if is_traced(arrays):
        return
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    paid = arrays.get("state_reward", np.zeros(1))
    if "reward_probs" in arrays:
        paid = arrays["reward_probs"] @ np.abs(arrays["reward_values"])
    if paid[..., count:].any() or arrays["transition"][..., count:, :-1].any():
        raise InputError("the closing states and '(end)' must pay nothing, and move only to '(end)'")
    for weights in (arrays[name] for name in ("emission", "first_emission") if name in arrays):
        if not np.allclose(weights[..., count:-1, :], weights[..., :count, :], atol=1e-6):
            raise InputError("a closing state must have the weights of the state that it closes")


def _logits(probs: AnyArray) -> AnyArray:
    xp = np if isinstance(probs, np.ndarray) else jnp
    return xp.log(xp.where(probs > 0, probs, 1.0))


@partial(jax.jit, inline=True)  # or each operation would be compiled for each table
def _softmaxes(logits: Distributions, support: Distributions) -> Distributions:
    return jax.tree.map(lambda own, free: jax.nn.softmax(jnp.where(free, own, -jnp.inf)), logits, support)


def by_label(kind: str, table: ByLabel | None, labels: Labels | None, count: int) -> Any:
    """A dict from labels to rows as an array, with zeros for the labels that it leaves out."""
    if not isinstance(table, Mapping):
        return table
    rows = {position_of(kind, label, labels, count, "the model"): row for label, row in table.items()}
    xp = array_module(rows)
    return xp.array(xp.broadcast_arrays(*(xp.asarray(rows.get(position, 0.0)) for position in range(count))))


def check_end_pays_nothing(reward: Any, termination: Termination) -> None:
    is_known = reward is not None and not is_traced(reward)
    if termination.has_end and is_known and np.asarray(reward)[..., termination.end].any():
        raise InputError("the observation '(end)' cannot pay, as it shows again at every later step")
