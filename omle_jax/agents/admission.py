"""Episodes in the terms of a learner whose observations may still grow."""

from dataclasses import replace

import jax
import numpy as np

from omle_jax.agents import endless
from omle_jax.agents.settings import Settings
from omle_jax.agents.status import check_played
from omle_jax.core.batching import pad
from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError, refuse_any
from omle_jax.core.labels import OTHER, positions
from omle_jax.core.matching import matched, numbers_as_labels
from omle_jax.core.spec import Spec
from omle_jax.solvers.memory.machine import most_observations


def before_any(spec: Spec) -> Spec:
    """If the observations are discovered, only `OTHER` is known at first."""
    if (most := most_observations(spec.actions)) < (2 if spec.is_open else spec.observations):
        raise InputError(
            f"with {spec.actions:,} actions, states='auto' has room for {most:,} observations,"
            f" and there are {spec.observations:,}"
        )
    if spec.is_open:
        spec = replace(spec, observations=1, names=spec.names._replace(observations=(OTHER,)))
    return spec


def admitted(spec: Spec, settings: Settings, data: Episodes) -> tuple[Spec, Episodes]:
    """The spec with any new labels, and the episodes in its terms."""
    horizon = settings.horizon
    data = endless.cut_off(data, horizon) if settings.is_endless else data
    if data.dimensions is not None:
        raise InputError("these episodes show vectors, and the learner was made for symbols")
    check_played(data, horizon)
    if spec.is_open and data.names.observations:
        spec, data = _with_new_labels(spec, data)
    data = jax.device_get(matched(numbers_as_labels(data, spec.names), spec))
    for name, count in (("observations", spec.observations), ("actions", spec.actions)):
        symbols = getattr(data, name)
        refuse_any(name, symbols, symbols >= count, f"is {{}}, but the learner has {name} 0 to {count - 1}")
    return spec, pad(data, len(data), horizon)


def _with_new_labels(spec: Spec, data: Episodes) -> tuple[Spec, Episodes]:
    """Those for which there is no room count as `OTHER`, which is the first."""
    shown = data.names.observations or ()
    labels = tuple(dict.fromkeys((*(spec.names.observations or ()), *shown)))[
        : most_observations(spec.actions)
    ]
    places = np.append(positions(shown, labels).clip(0), MISSING).astype(np.int32)
    names = data.names._replace(observations=labels)
    return (
        replace(spec, observations=len(labels), names=spec.names._replace(observations=labels)),
        replace(data, observations=places[np.asarray(data.observations)], names=names),
    )
