"""`forecast`: the states and observations that follow each episode."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from omle_jax.core.episodes import Episodes, refuse_impossible
from omle_jax.core.errors import InputError, array_module, as_numbers, check_count, is_traced
from omle_jax.core.labels import position_of
from omle_jax.core.limits import MAX_HORIZON, check_size
from omle_jax.core.matching import matched
from omle_jax.core.origin import moved
from omle_jax.core.ragged import by_episode
from omle_jax.core.types import AnyArray
from omle_jax.inference.likelihood import beliefs
from omle_jax.inference.tables import EXACT, Model, StateSystem, as_one_agent, state_system_of
from omle_jax.models.parts import moments_of


class Forecast(NamedTuple):
    """For N episodes, each of the next steps.

    Attributes:
        states: [N, steps, S].
        observations: each symbol's probability [N, steps, O], or a vector's mean [N, steps, D]. For a
            `MixedPOMDP`, a dict by column of probabilities [N, steps, L] or of means [N, steps].
        deviations: standard deviations around those means, in the same form. None for symbols.
    """

    states: Float[Array, "N steps S"]
    observations: Any
    deviations: Any


def forecast(model: Model, data: Episodes, steps: int = 1, actions: Any = None) -> Forecast:
    """What follows each episode's own last step, given all of it. Covariates keep their last values.

    Args:
        model: one with hidden states.
        data: N episodes.
        steps: how many to look ahead.
        actions: where the model has several, those that will be taken: one label or position, a list of them
            [steps], or a list for each episode [N, steps].
    """
    tables, steps = state_system_of(as_one_agent(model)), check_count("steps", steps, 1, MAX_HORIZON)

    def at_end(group: Episodes) -> tuple[Array, Array | None]:
        belief, covariates = beliefs(model, group)[:, -1], matched(group, tables).covariates
        return belief, None if covariates is None else covariates[np.arange(len(group)), group.lengths]

    last, covariates = by_episode(at_end, data)
    check_size("the forecast", len(data), steps, max(tables.states, tables.observations))
    if not is_traced(last):
        refuse_impossible(data, np.asarray(last).sum(1) > 0, "nothing follows it")
        tables.check_horizon(
            "the longest episode with its forecast", int(data.lengths.max(initial=0)) + steps
        )
    taken = _actions(tables, actions, len(data), steps)
    states, weights = _ahead(tables, last, covariates, taken, data.lengths)
    if tables.density is None:
        return Forecast(states, weights, None)
    means, deviations = expected(tables, weights)
    if (variables := tables.names.variables) is None:
        return Forecast(states, means, deviations)
    owners, kinds = np.array(variables.owners), dict(enumerate(variables.kinds))
    numbers = {
        variables.names[at]: int(np.argmax(owners == at)) for at in kinds if isinstance(kinds[at], str)
    }
    by_column = {name: means[..., numbers.get(name, owners == at)] for at, name in enumerate(variables.names)}
    return Forecast(states, by_column, {name: deviations[..., at] for name, at in numbers.items()})


def expected(tables: StateSystem, weights: Float[AnyArray, "... O"]) -> tuple[Any, Any]:
    """The mean and deviation [..., F] of each feature, under these weights on the components and the end.

    They hold if the episode goes on.
    """
    assert tables.density is not None
    xp = np if isinstance(weights, np.ndarray) else jnp
    means, variances = map(xp.asarray, moments_of(tables.density.components))
    with np.errstate(invalid="ignore"):
        shares = (weights[..., : len(means)] / weights[..., : len(means)].sum(-1, keepdims=True))[..., None]
    mean = xp.sum(shares * means, axis=-2)
    deviation = xp.sqrt(xp.sum(shares * (variances + (means - mean[..., None, :]) ** 2), axis=-2))
    origin, variables = tables.names.origin, tables.names.variables
    return moved(
        mean, origin.reordered(variables.owners) if origin and variables else origin, None
    ), deviation


def _actions(tables: StateSystem, given: Any, episodes: int, steps: int) -> Int[AnyArray, "N steps"]:
    if given is None and tables.actions > 1:
        raise InputError(
            f"the model has {tables.actions} actions, so forecast needs actions=, those to be taken"
        )
    if is_traced(given):
        taken = as_numbers("actions", given)
    else:
        labels = np.asarray(0 if given is None else given, object)
        known: dict[Any, Any] = {}
        for label in labels.ravel().tolist() if given is not None else ():
            if isinstance(label, Sequence) and not isinstance(label, str):
                raise InputError("actions has rows of different lengths")
            if label not in known:
                known[label] = position_of("action", label, tables.names.actions, tables.actions, "the model")
        taken = np.array([known.get(label, 0) for label in labels.ravel().tolist()], np.int32).reshape(
            labels.shape
        )
    if taken.shape not in ((), (steps,), (episodes, steps), (1, steps)):
        raise InputError(
            f"actions must be one action, or have shape [{steps}] or [{episodes}, {steps}],"
            f" not {list(taken.shape)}"
        )
    return array_module(taken).broadcast_to(taken, (episodes, steps))


@jax.jit
def _ahead(
    tables: StateSystem, last: Array, covariates: Array | None, actions: AnyArray, lengths: Array
) -> tuple[Array, Array]:
    """The beliefs at each further step, and their weights on the observations."""

    def of_episode(
        belief: Array, covariates: Array | None, actions: Array, length: Array
    ) -> tuple[Array, Array]:
        own = tables if covariates is None else tables.at(covariates)

        def step(belief: Array, inputs: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            t, action = inputs
            belief, emission = own.predicted(t, action, belief), own.probs.emission
            shown = emission[jnp.minimum(t, len(emission) - 1), action * own.emits_by_action]
            return belief, (belief, jnp.dot(belief, shown, precision=EXACT))

        return jax.lax.scan(step, belief, (length + jnp.arange(len(actions)), actions))[1]

    batch = max(1, min(len(last), 2**20 // (tables.actions * tables.states**2)))
    return jax.lax.map(lambda each: of_episode(*each), (last, covariates, actions, lengths), batch_size=batch)
