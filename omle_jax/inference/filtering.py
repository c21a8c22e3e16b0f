"""The Bayes filter one step at a time, on the same evidence as the likelihood."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import (
    InputError,
    array_module,
    as_numbers,
    check_count,
    check_distributions,
    check_traceable,
    is_traced,
)
from omle_jax.core.labels import observation_position, position_of, whole_number
from omle_jax.core.limits import MAX_MEASUREMENT
from omle_jax.core.origin import from_readings
from omle_jax.core.regions import as_point, by_columns
from omle_jax.core.tracing import at_step
from omle_jax.core.types import AnyArray
from omle_jax.inference.columns import Columns, as_columns
from omle_jax.inference.logarithms import LOG_ZERO, finite_log
from omle_jax.inference.logspace import reward_evidence
from omle_jax.inference.measured import evidence_in
from omle_jax.inference.scaled import reciprocal
from omle_jax.inference.symbols import check_symbols
from omle_jax.inference.tables import Distributions, Model, StateSystem, Tables, as_one_agent, state_system_of

_LARGEST_LOG_FACTOR = 30.0  # only a state without mass reaches it, and 0 × inf would be NaN


def first_belief(model: Model, observation: object = None) -> Float[Array, " S"]:
    """P(s_0 | o_0), with which `update_belief` begins.

    Args:
        model: one with hidden states.
        observation: a position, a label or a vector [D]; None, -1 or NaN if there is none.

    Returns:
        [S]; zeros if o_0 is impossible, and NaN if it is traced and out of range.
    """
    tables = state_system_of(as_one_agent(model))
    return _first_belief(tables, _episode(tables, [observation], []))


def update_belief(
    model: Model,
    belief: ArrayLike,
    action: object,
    observation: object,
    step: ArrayLike = 0,
    *,
    reward: ArrayLike | None = None,
    terminated: ArrayLike = False,
) -> tuple[Float[Array, " S"], Float[Array, ""]]:
    """One step of the forward algorithm (Rabiner 1989), which traces and is differentiable.

    Args:
        model: one with hidden states.
        belief: [S], before the action.
        action: a position or a label. Where the labels are whole numbers, a number is a label.
        observation: the one that followed, as for `first_belief`.
        step: how many actions came before, which matters for per-step tables.
        reward: the step's reward, which is evidence too for a model with a reward distribution.
        terminated: whether the episode ended by itself here, for a model with an `(end)` state.

    Returns:
        The next belief [S], and log P(observation | belief, action), the reward included where it counts.
        Impossible evidence gives zeros and -inf. A traced index that is out of range gives NaN, except that
        the padding of `Episodes` (action -1 and no observation) leaves the belief as it is.
    """
    tables, prior = state_system_of(as_one_agent(model)), as_numbers("belief", belief)
    if prior.shape != (tables.states,):
        raise InputError(f"belief must have shape [{tables.states}], not {list(prior.shape)}")
    if not is_traced(prior) and prior.any():
        check_distributions("belief", prior)
    last = np.inf if tables.horizon is None else tables.horizon - 1
    step = whole_number("step", step) if is_traced(step) else check_count("step", step, 0, last)
    taken = position_of("action", action, tables.names.actions, tables.actions, "the model")
    if is_traced(action):
        taken = jnp.where((taken == tables.actions) & (action == MISSING), MISSING, taken)
    if reward is not None:
        reward = check_traceable("reward", reward, -MAX_MEASUREMENT, MAX_MEASUREMENT)
    data = _episode(tables, [None, observation], [taken], reward, terminated)
    return _updated(tables, prior.astype(tables.dtype), data, step)


def _episode(
    tables: StateSystem,
    seen: list,
    taken: list,
    reward: ArrayLike | None = None,
    terminated: ArrayLike = False,
) -> Episodes:
    """One short episode in the model's positions, checked where the host can see it."""
    tables.check_given("a belief")
    seen = [_observed(tables, each) for each in seen]
    xp = array_module(seen, taken, reward, terminated)
    if (ended := as_numbers("terminated", terminated)).ndim:
        raise InputError("terminated must be True or False")
    paid = None if reward is None else xp.asarray([[reward]])
    data = Episodes(
        xp.asarray([seen]), xp.asarray([taken], np.int32), paid, xp.ones(1), xp.asarray([ended], bool)
    )
    if xp is np:
        check_symbols(tables, data)
    return data


def _observed(tables: StateSystem, observation: object) -> AnyArray | int:
    if tables.dimensions is None:
        return observation_position(observation, tables.names.observations, tables.observations, "the model")
    xp = array_module(observation)
    if tables.names.variables and observation is not None:
        point = tables.names.variables.point(observation, "the model")
    else:
        point = as_point(by_columns(observation, tables.names.columns), xp)
    point = xp.ravel(point)
    # One number cannot be a longer vector, so there it can only say that the vector is missing.
    is_bare = tables.dimensions > 1 and point.shape == (1,) and xp is np
    if observation is None or (is_bare and (np.isnan(point[0]) or point[0] == MISSING)):
        return np.full(tables.dimensions, np.nan)
    if point.shape != (tables.dimensions,) or (xp is np and np.any(np.abs(point) > MAX_MEASUREMENT)):
        raise InputError(f"an observation must be {tables.dimensions} finite numbers, not {observation!r}")
    return from_readings(point, tables.names.origin, tables.names.columns)


@jax.jit
def _first_belief(tables: StateSystem, data: Episodes) -> Array:
    probs, symbols, _ = evidence_in(tables, data)
    belief = _conditioned(probs.start, probs.first_emission, symbols.first, symbols.log_first)[0]
    return jnp.where(symbols.first[0] < tables.observations * tables.shows_first_observation, belief, jnp.nan)


@jax.jit
def _updated(tables: StateSystem, prior: Array, data: Episodes, step: Array) -> tuple[Array, Array]:
    action, seen = data.actions[0, 0], data.symbols[0, 1]
    is_valid = (action >= 0) & (action < tables.actions) & (seen < tables.observations) & (step >= 0)
    is_valid &= tables.horizon is None or step < tables.horizon
    tables = _of_step(tables, step)
    probs, symbols, offset = evidence_in(tables, tables.termination.marked(data))
    paid, shown = (
        None if table is None else as_columns(table)[0] for table in (probs.reward, probs.emission)
    )
    now = jax.tree.map(lambda rows: rows[0], symbols)
    log_reward = now.log_reward
    if now.neighbours is not None and paid is not None:
        one = jax.tree.map(lambda field: field[..., 0], symbols.of_step(0))
        log_reward = jnp.asarray(reward_evidence(finite_log(paid), one))[:, None]
    belief, of_reward = _conditioned(prior, paid, now.reward, log_reward)
    predicted = tables.predicted(0, action, belief)
    belief, of_observation = _conditioned(predicted, shown, now.emission, now.log_emission)
    # After the end, a blank step says nothing.
    is_over = (seen < 0) & ~jnp.any(prior > 0, where=~tables.termination.has_ended(tables.states))
    belief = jnp.where(is_over, predicted, belief)
    log_prob = jnp.sum(offset) + of_reward + jnp.where(is_over, 0, of_observation)
    is_padding = (action == MISSING) & (seen == MISSING)
    return (
        jnp.where(is_valid, belief, jnp.where(is_padding, prior, jnp.nan)),
        jnp.where(is_valid, log_prob, jnp.where(is_padding, 0, jnp.nan)),
    )


def _of_step(tables: StateSystem, step: Array) -> StateSystem:
    """The tables of one step, as if every step had them."""
    if not isinstance(tables, Tables):
        return tables
    start, transition, emission, first, reward = tables.probs
    transition, emission, reward = jax.tree.map(
        lambda p: at_step(p, step)[None], (transition, emission, reward)
    )
    probs = Distributions(start, transition, emission, first, reward)
    return replace(tables, probs=probs, rewards=tables.rewards.of_step(step))


def _conditioned(
    mass: Array, table: Array | None, column: Array | None, logs: Array | None
) -> tuple[Array, Array]:
    """Bayes' rule on a column of a table [S, M], or on log-densities [S, 1]. Also the log-evidence."""
    shift: Array | float = 0.0
    if logs is not None:  # scaled by the likeliest state that has mass, so that no outlier underflows
        shift = jax.lax.stop_gradient(jnp.max(logs[:, 0], where=mass > 0, initial=LOG_ZERO))
        mass *= jnp.exp(jnp.minimum(logs[:, 0] - shift, _LARGEST_LOG_FACTOR)) * (shift > LOG_ZERO / 2)
    elif table is not None and column is not None:
        mass *= Columns.look_up(table, column)[:, 0]
    total = mass.sum()
    return mass * reciprocal(total), jnp.where(
        total == 0, -jnp.inf, jnp.log(jnp.where(total == 0, 1, total)) + shift
    )
