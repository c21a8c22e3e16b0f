"""One POMDP that is secretly one of several, drawn at the start of each episode."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from omle_jax.core.regions import Regions
from omle_jax.core.termination import Termination
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.tables import Distributions, Model, Tables, tables_of
from omle_jax.models.quantising import FINE, quantised


class Mixture(eqx.Module):
    """The models must have one form, and the same rewards on observations."""

    models: list[Model]
    weights: np.ndarray
    regions: Regions | None = None  # as which vector observations are seen

    def tables(self) -> Tables:
        return side_by_side(
            [quantised(tables_of(model), self.regions, FINE) for model in self.models], self.weights
        )


def side_by_side(parts: list[Tables], weights: np.ndarray) -> Tables:
    starts, transitions, emissions, firsts, _ = zip(*(part.probs for part in parts), strict=True)
    probs = Distributions(
        start=jnp.concatenate([weights[at].astype(start.dtype) * start for at, start in enumerate(starts)]),
        transition=jax.vmap(jax.vmap(jax.scipy.linalg.block_diag))(*transitions),
        emission=jnp.concatenate(emissions, axis=-2),
        first_emission=None if firsts[0] is None else jnp.concatenate(firsts),
        reward=None,
    )
    by_state = jnp.concatenate([part.rewards.by_state for part in parts], axis=-1)
    return dataclasses.replace(
        parts[0],
        probs=probs,
        rewards=Rewards.of(parts[0].rewards.first, parts[0].rewards.by_observation, by_state),
        termination=Termination(parts[0].termination.end),
        shows_state=False,
        effects=None,
        names=parts[0].names._replace(states=None),
    )
