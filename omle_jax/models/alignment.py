"""Hidden states have no order of their own: matching one model's to another's."""

import dataclasses

import equinox as eqx
import jax
import numpy as np
import scipy
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError, on_host
from omle_jax.core.termination import Termination
from omle_jax.core.tracing import at_step
from omle_jax.inference.tables import Distributions, Tables, tables_of
from omle_jax.models.parts import are_built_in, moments_of
from omle_jax.models.pomdp import POMDP
from omle_jax.models.quantising import quantised, regions_for


@on_host
def align(model: POMDP, like: POMDP) -> POMDP:
    """The same model with its states in the order that best matches `like`, so that tables compare.

    It is a least-cost assignment of states to states (Kuhn 1955), found on the host.

    Args:
        model: the POMDP to reorder.
        like: a POMDP of the same sizes.
    """
    for each in (model, like):
        if not isinstance(each, POMDP):
            raise InputError(f"only a POMDP can be aligned, not a {type(each).__name__}")
    order, labels = matching_order(model, like), model.names.states
    names = model.names._replace(states=labels and tuple(labels[state] for state in order))
    return dataclasses.replace(
        in_order(model, order), shows_state=False, names=names, termination=Termination.of(names)
    )


def in_order(model: POMDP, order: np.ndarray, rewards_too: bool = True) -> POMDP:
    """The tables with their states in this order. The states' own built-in densities move with them."""
    model = jax.device_get(model)  # on a device, each shape's indexing is compiled
    moves_density = model.density_is_by_state and are_built_in(model.density)
    paid, noise = jax.tree.map(
        lambda x: x[..., order] if x.ndim and rewards_too else x,
        (model.known_state_reward, model.log_reward_noise),
    )
    moved = dataclasses.replace(
        model,
        logits=reordered(model.logits, order, moves_density, rewards_too),
        support=reordered(model.support, order, moves_density, rewards_too),
        known_state_reward=paid,
        log_reward_noise=noise,
        density=jax.tree.map(lambda x: x[order[: len(x)]], model.density) if moves_density else model.density,
        density_is_by_state=moves_density,
        effects=model.effects and model.effects.reordered(order),
    )
    return jax.tree.map(lambda leaf: jax.device_put(leaf) if eqx.is_array(leaf) else leaf, moved)


def matching_order(model: POMDP, like: POMDP) -> Int[np.ndarray, " S"]:
    """For each state of `like`, the state of `model` that acts most like it."""
    shapes = [[list(table.shape) for table in each.logits[:3]] for each in (model, like)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"only models of one form can be aligned; their tables' shapes are {shapes[0]} and {shapes[1]}"
        )
    if (regions := regions_for(tables_of(like))) and tables_of(model).dimensions != regions.dimensions:
        raise InputError("only models whose observations have the same length can be aligned")
    signatures = (_signatures(quantised(tables_of(each), regions)) for each in (like, model))
    costs = scipy.spatial.distance.cdist(*signatures, "sqeuclidean")
    if count := model.termination.closing:
        return with_ends_last(scipy.optimize.linear_sum_assignment(costs[:count, :count])[1])
    return scipy.optimize.linear_sum_assignment(costs)[1]


def with_ends_last(order: np.ndarray) -> np.ndarray:
    """An order of the states that go on, with their closing states in the same one, and then `(end)`."""
    return np.concatenate([order, order + len(order), [2 * len(order)]])


def canonical_order(model: POMDP, counts: Distributions) -> Int[np.ndarray, " S"]:
    """The states by the mean position of what they were seen to emit, and then by how often they occurred.

    The position of a density is its rank by the mean of its first column.
    """
    emitted = (
        np.moveaxis(counts.emission, -2, 0).reshape(len(counts.start), -1, counts.emission.shape[-1]).sum(1)
    )
    positions = np.arange(emitted.shape[1])
    if model.density is not None:
        means, variables = np.asarray(moments_of(model.density)[0]), model.names.variables
        first = means[:, : variables.owners.count(0) if variables else 1]
        positions[: len(means)] = np.argsort(np.argsort(first @ np.arange(1, first.shape[1] + 1)))
    centres = emitted @ positions / np.maximum(emitted.sum(1), 1e-30)
    order, count = np.lexsort((-emitted.sum(1), centres.round(3))), model.termination.closing
    return with_ends_last(order[order < count]) if count else order


def reordered(
    tables: Distributions, order: np.ndarray, emissions_too: bool = False, rewards_too: bool = True
) -> Distributions:
    moved = jax.tree.map(lambda table: table[..., order, :], tables._replace(start=None))
    if not rewards_too:
        moved = moved._replace(reward=tables.reward)
    if emissions_too:
        closing = len(order) - moved.emission.shape[-1]  # such states have no column of their own
        columns = np.append(order[:closing], closing) if closing else order
        moved = moved._replace(emission=moved.emission[..., columns])
    return moved._replace(start=tables.start[order], transition=moved.transition[..., order])


def _signatures(model: Tables) -> Float[np.ndarray, "S features"]:
    """What each state shows, what it shows later and how it is reached: none of it depends on the labels."""
    probs = jax.device_get(model.probs)
    by_state = np.moveaxis(probs.emission, 2, 0).reshape(model.states, -1)
    parts, future, occupancy = [by_state, probs.start[:, None]], probs.emission[-1].mean(0), probs.start
    depth = model.horizon or min(model.states, 20)
    for t in range(depth):
        futures = at_step(probs.transition, depth - 1 - t) @ future
        arrivals = occupancy @ at_step(probs.transition, t)
        parts += [np.hstack(futures) / depth, arrivals.T / depth]
        future, occupancy = futures.mean(0), arrivals.mean(0)
    return np.hstack(parts)
