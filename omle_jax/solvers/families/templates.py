"""Templates: a POMDP whose shapes, zeros, labels and known rewards every fitted model will share."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, array_module, check_choice, check_count, is_traced, shown_as
from omle_jax.core.labels import END, Labels, Names, count_and_labels, or_numbers, positions
from omle_jax.core.limits import check_size
from omle_jax.core.matching import matched, origin_for
from omle_jax.core.spec import Spec
from omle_jax.core.termination import (
    CANNOT_END,
    Termination,
    ending_states,
    last_vectors_in,
    outcomes_in,
    with_closing,
)
from omle_jax.core.types import AnyArray, Label, Scalar
from omle_jax.inference.symbols import check_kind
from omle_jax.inference.tables import Distributions, Model, built, system_of
from omle_jax.models.form import Form, check_form, form_of
from omle_jax.models.gaussian_pomdp import GaussianPOMDP, measured_from
from omle_jax.models.gaussians import Gaussians
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.mixed_pomdp import MixedPOMDP
from omle_jax.models.parts import normal_spans, standard_parts, with_each_part
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.assumptions import has_free_tables
from omle_jax.solvers.families.levels import MOST_LEVELS, Levels
from omle_jax.solvers.families.normals import middle_and_variances
from omle_jax.solvers.families.rewards import (
    NEEDS_REWARD_VALUES,
    with_normal_rewards,
    with_observed_rewards_of,
    with_reward_levels,
    with_rewards_of,
)

_COVARIANCES = ("full", "diagonal")


def from_spec(world: Spec, states: int, horizon: int) -> POMDP:
    """The uniform model of a spec. If episodes terminate, it has further states for their end."""
    if world.dimensions is not None:
        return _with_vectors(world, states, horizon)
    if world.components is not None or world.covariance != "full":
        raise InputError("components and covariance are for vector observations, and these are symbols")
    names, reward = world.names._replace(states=None), world.observation_reward
    ends: Labels = ()
    if world.terminates or world.termination.has_end:
        labels, ends = or_numbers(names.observations, world.observations), ending_states(world.outcomes)
        if END not in labels:
            reward = None if reward is None else array_module(reward).insert(reward, len(labels), 0, -1)
            labels = (*labels, END)
        names = Names((*or_numbers(None, states), *ends), names.actions, labels)
    states, observations = states + len(ends), len(names.observations or ()) or world.observations
    steps = () if world.stationary else (horizon,)
    emitters = (*steps, world.actions) if world.emits_by_action else tuple(step + 1 for step in steps)
    check_size("the transition table", *steps, world.actions, states, states)
    check_size("the emission table", *emitters, states, observations)

    starts, moves, shows = (
        table / table.sum(-1, keepdims=True) for table in _support(names, states, observations)
    )
    return POMDP.from_probs(
        start=starts,
        transition=np.broadcast_to(moves, (*steps, world.actions, *moves.shape)),
        emission=np.broadcast_to(shows, (*emitters, *shows.shape)),
        first_emission=shows if world.emits_by_action and world.shows_first_observation else None,
        reward=reward,
        stationary=world.stationary,
        state_names=names.states,
        action_names=names.actions,
        observation_names=names.observations,
    )


def _with_vectors(world: Spec, states: int, horizon: int) -> POMDP:
    """A finite model that emits the numbers of components, with a standard density for each."""
    check_choice("covariance", world.covariance, _COVARIANCES)
    if world.components is None and world.emits_by_action:
        raise InputError(
            "vectors that depend on the action need components=, the number of densities to choose from"
        )
    count = states if world.components is None else check_count("components", world.components)
    is_full = world.covariance == "full"
    check_size("the covariances", count, *[world.dimensions or 0] * (1 + is_full))
    symbolic = Spec(
        world.actions, count, world.stationary, world.emits_by_action, world.shows_first_observation
    )
    symbolic = dataclasses.replace(
        symbolic, names=Names(None, world.names.actions), terminates=world.terminates
    )
    finite = from_spec(symbolic, states, horizon)
    own = np.broadcast_to(np.eye(finite.states, finite.observations), finite.logits.emission.shape)

    def normal(width: int) -> Gaussians:
        zeros = jnp.zeros((count, width))
        return Gaussians(zeros, zeros, jnp.zeros((count, width, width)) if is_full else None)

    variables = world.names.variables
    model = POMDP.from_probs(
        finite.start,
        finite.transition,
        own if world.components is None else finite.emission,
        density=standard_parts(variables, normal, count) if variables else normal(world.dimensions or 0),
        first_emission=finite.first_emission,
        stationary=world.stationary,
        state_names=finite.names.states,
        action_names=finite.names.actions,
        observation_names=finite.names.observations,
        column_names=world.names.columns,
    )
    names = model.names._replace(variables=variables, origin=world.names.origin)
    fields: dict[str, Any] = vars(model) | {"names": names, "density_is_by_state": world.components is None}
    return (MixedPOMDP if variables else GaussianPOMDP)(**fields)


def _with_closing_states(model: POMDP) -> POMDP:
    """A template of vectors in which a step that terminates arrives in a state too, and shows its vector."""
    count, (start, transition, emission, first, _) = model.states - 1, jax.device_get(model.support)
    states, rows = 2 * count + 1, [*range(count), *range(count + 1)]
    check_size("the transition table", *transition.shape[:-2], states, states)
    moves = np.zeros((*transition.shape[:-2], states, states), bool)
    moves[..., :count, :-1] = moves[..., count:, -1] = True
    emission, first = jax.tree.map(lambda table: table[..., rows, :], (emission, first))
    support = Distributions(np.pad(start, (0, count)), moves, emission, first, None)
    logits = jax.tree.map(lambda cells: np.zeros(cells.shape, model.logits.start.dtype), support)
    names = model.names._replace(states=with_closing(or_numbers(None, count)))
    logits, support = jax.device_put((logits, support))
    return dataclasses.replace(
        model, logits=logits, support=support, names=names, termination=Termination.of(names)
    )


def centred(template: POMDP, data: Episodes) -> POMDP:
    """The template with its densities, if it has any, at the data's own place and scale."""
    if template.density is None:
        return template
    xp = array_module(data)
    points = xp.asarray(data.observations).reshape(-1, data.dimensions)

    def placed(span: slice, part: Any) -> Any:
        if not isinstance(part, Gaussians):
            return part
        middle, variance, _ = middle_and_variances(points[:, span])
        moments = (
            xp.broadcast_to(x, part.means.shape).astype(part.means.dtype)
            for x in (middle, xp.log(variance) / 2)
        )
        return Gaussians(*jax.device_put(tuple(moments)), part.slants)  # type: ignore[call-arg]

    return dataclasses.replace(template, density=with_each_part(template.density, placed))


def _support(names: Names, states: int, observations: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where an episode can start and go, and what each state can show: anything, until it has ended."""
    termination = Termination.of(names)
    ended, final = termination.has_ended(states), termination.is_final(observations)
    moves, shows = np.ones((states, states), bool), np.tile(~final, (states, 1))
    if final.all():  # every episode ends with its first action
        moves[:], shows[:] = ended, True
    if ended.any():
        moves[ended] = np.arange(states) == states - 1
        shows[ended] = np.eye(observations, dtype=bool)[list(termination.final)]
    return ~ended, moves, shows


def for_data(data: Episodes, form: Form) -> POMDP:
    """The template that episodes call for. Sizes that are not given are the least that hold the data."""
    if form.states is None:
        raise InputError("fit needs states=, the number of hidden states, or a model as init=")
    is_hidden = is_traced(data)  # its values then decide nothing
    actions, action_labels = _axis("actions", form.actions, data.names.actions, data.actions)
    seen = np.zeros((1, 1), int) if is_hidden and data.dimensions else data.symbols
    observations, labels = _axis("observations", form.observations, data.names.observations, seen)
    shows_first, stationary = is_hidden or bool(np.any(seen[:, 0] >= 0)), form.stationary in (None, True)
    is_likely = (actions > 1 or data.rewards is not None) and not (shows_first or data.dimensions)
    by_action = is_likely if form.emits_by_action is None else bool(form.emits_by_action)
    if not stationary and data.horizon == 0:
        raise InputError("stationary=False needs episodes with at least one action")
    names = Names(None, action_labels, labels, data.names.columns, variables=data.names.variables)
    terminates = not is_hidden and bool(np.any(np.asarray(data.terminated)))
    world = Spec(
        actions,
        observations,
        stationary,
        by_action,
        shows_first,
        names=names,
        dimensions=data.dimensions,
        components=form.components,
        covariance=form.covariance or "full",
        terminates=terminates,
    )
    if terminates and data.dimensions is None:
        outcomes = outcomes_in(matched(data, world), or_numbers(labels, observations))
        world = dataclasses.replace(world, outcomes=outcomes)
    template = from_spec(world, check_count("states", form.states), data.horizon)
    if terminates and last_vectors_in(data):
        template = _with_closing_states(template)
    return with_rewards_of(centred(template, data), data, bool(form.normal_rewards))


def _axis(
    what: str, given: int | Sequence[Label] | None, labels: Labels | None, symbols: AnyArray
) -> tuple[int, Labels | None]:
    if given is None and labels is None and is_traced(symbols):
        raise InputError(f"the episodes are traced, so fit needs {what}=, their number")
    if given is None:
        return (
            (int(np.asarray(symbols).max(initial=0)) + 1, None) if labels is None else (len(labels), labels)
        )
    count, named = count_and_labels(what, given)
    return count, labels if named is None and len(labels or ()) == count else named


def like(init: Model, data: Episodes, form: Form) -> Model:
    """A user's model as the template, with the data's rewards if it is a POMDP that has none."""
    check_form(init, form)
    has_values = (data.rewards is not None or built(init).has_rewards) and not is_traced(init, data)
    if has_values and data.ends_early and not system_of(init).lets_episodes_end():
        raise InputError(CANNOT_END)
    if isinstance(init, KrausPSR):
        return with_observed_rewards_of(init, data)
    if has_free_tables(init) and normal_spans(init.density):
        check_kind(system_of(init), data)
        if data.centred or not is_traced(data):  # traced readings alone tell no origin
            init = measured_from(init, origin_for(data, init.names))
    return with_rewards_of(init, data, bool(form.normal_rewards)) if isinstance(init, POMDP) else init


def for_world(world: Spec, states: int, horizon: int, init: Model | None) -> tuple[Model, Scalar | None]:
    """The template for learning in a world, and the top of any rewards that it must learn."""
    template = from_spec(world, states, horizon) if init is None else _in_world(init, world)
    is_given = init is not None and built(init).has_rewards
    if world.reward_range is None or (is_given and not form_of(template).normal_rewards):
        return template, None
    low, top = world.reward_range
    if is_given:
        return template, top
    assert isinstance(template, POMDP)  # any other model has stated its rewards
    if world.normal_rewards:
        return with_normal_rewards(template, (low + top) / 2, (top - low) / 2), top
    values = world.reward_levels or MOST_LEVELS + 1
    slots = min(max(values, 3), MOST_LEVELS) + 1 + template.termination.has_end
    template = dataclasses.replace(template, interpolates_rewards=values > MOST_LEVELS)
    return with_reward_levels(template, Levels(np.zeros(slots), np.ones(slots, bool))), top  # type: ignore[arg-type]


def _in_world(init: Model, world: Spec) -> Model:
    """A user's model as the template, with the world's known rewards if it is a POMDP that has none."""
    actions, known = system_of(init).actions, world.observation_reward
    if system_of(init).effects is not None:
        raise InputError("init has effects of covariates, which a learner's episodes do not have")
    if actions != world.actions:
        raise InputError(f"init has {actions} actions, but the world has {world.actions}")
    if (dimensions := system_of(init).dimensions) != world.dimensions:
        raise InputError(
            f"init shows {shown_as(dimensions)}, but the world shows {shown_as(world.dimensions)}"
        )
    if built(init).has_rewards:
        return init
    if isinstance(init, KrausPSR) and world.reward_range is not None:
        raise InputError(NEEDS_REWARD_VALUES)
    if not (isinstance(init, KrausPSR) or has_free_tables(init)):
        raise InputError(f"{type(init).__name__} must state its rewards: only a built-in POMDP is given them")
    if known is not None and init.names.observations and world.names.observations:
        found = positions(init.names.observations, world.names.observations)
        known = array_module(known).where(found < 0, 0, known[..., found])
    return init.with_rewards(known)


def has_loose_rewards(model: POMDP) -> bool:
    """Whether states that its zeros do not tell apart differ in a reward that no likelihood reads."""
    if model.known_state_reward is None or model.log_reward_noise is not None or is_traced(model):
        return False
    start, moves, *shows, _ = jax.device_get(model.support)
    marks = [start, moves.sum(-1), moves.sum(-2), moves.diagonal(0, -2, -1)]
    if model.density is None:  # free densities can trade places
        marks += [table.swapaxes(-1, -2) for table in shows if table is not None]

    def kinds(*tables: AnyArray | None) -> int:
        rows = np.vstack([np.asarray(table).reshape(-1, model.states) for table in tables])
        return np.unique(rows, axis=1).shape[1]

    return kinds(*marks, model.known_state_reward) > kinds(*marks)
