"""The fields of a saved learner or run. A user's `Algorithm` is code, so only a mark stands for it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from omle_jax.agents.algorithms import Algorithm
from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Pending, Round, Run
from omle_jax.agents.settings import Settings
from omle_jax.agents.setup import Setup
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.inference.tables import Model

OWN_ALGORITHM = "(own)"

# Each name in the file holds one part of the agent's state, as pairs of a field's name and its array.
_STATE = {
    "count": "episodes",
    "key": "key_data",
    "episodes": "estimate.buffer",
    "fits": "estimate.fits",
    "statistics": "estimate.statistics",
    "leaders": "estimate.leaders",
    "fit": "estimate.fit",
    "is_revealing": "estimate.is_revealing",
    "merged_fit": "estimate.merged",
    "restart_counts": "estimate.counts",
    "chosen_model": "estimate.chosen",
    "forecast": "estimate.forecast",
    "triples": "constraint",
    "chosen_policy": "policy",
    "is_pending": "is_pending",
    "last_policy": "last",
    "largest_rounds": "tried",
}


def run_fields(run: Run) -> Mapping[str, object]:
    explored = run.played if isinstance(run.settings.learner, Algorithm) else run.explored
    records = {"history": run.history, "policies": run.policies, "explored": explored}
    return {"policy": run.policy, "model": run.model, "settings": _marked(run.settings)} | records


def learner_fields(learner: Learner) -> dict[str, object]:
    spec, settings, init = learner.setup
    records = {"history": learner.history, "policies": learner.policies, "pending": learner.pending}
    state = {name: list(_arrays(attrgetter(part)(learner.state)).items()) for name, part in _STATE.items()}
    setup = {"spec": spec, "settings": _marked(settings), "init": init, "capacity": learner.agent.capacity}
    return {**setup, **records, **state}


def learner_from(
    spec: Spec,
    settings: Settings,
    init: Model | None,
    capacity: int,
    history: tuple[Round, ...],
    policies: tuple[Policy, ...],
    pending: Pending[Policy, Round] | None,
    **arrays: Iterable[tuple[str, np.ndarray]],
) -> Learner:
    learner = Learner.of(Setup(spec, settings, init), jax.random.key(0), capacity)
    state = learner.state
    for name, part in _STATE.items():
        blanks, saved = _arrays(blank := attrgetter(part)(state)), dict(arrays[name])
        if jax.tree.map(np.shape, blanks) != jax.tree.map(np.shape, saved):
            raise InputError(
                f"its {name} does not fit this learner: give the learner= and like= that it was made with"
            )
        if blanks:
            filled = [np.asarray(saved[path], leaf.dtype) for path, leaf in blanks.items()]
            state = eqx.tree_at(
                attrgetter(part), state, jax.tree.unflatten(jax.tree.structure(blank), filled)
            )
    return replace(learner, state=state, history=history, policies=policies, pending=pending)


def _arrays(tree: PyTree) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf) for path, leaf in leaves}


def _marked(settings: Settings) -> Settings:
    return replace(settings, learner=OWN_ALGORITHM) if isinstance(settings.learner, Algorithm) else settings
