"""The class of models that a search moves in. A member is one array of parameters."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.types import AnyArray, Scalar
from omle_jax.inference.chunks import Hints
from omle_jax.inference.effects import Effects
from omle_jax.inference.tables import Model
from omle_jax.solvers.families.levels import Levels
from omle_jax.solvers.families.rows import Rows

if TYPE_CHECKING:
    from omle_jax.solvers.families.blocks import Product
    from omle_jax.solvers.families.normals import Normals
    from omle_jax.solvers.families.tabular import Tabular

Params = Float[Array, "*shape"]

PRIOR_COUNT = 1.0  # gives coordinates a scale where there are no data


class Coordinates(Protocol):
    """Coordinates in which the likelihood is round: a unit step costs about half a nat in any direction."""

    @property
    def reach(self) -> Array:
        """The length of a step that could take a probability from 0 to 1."""

    def point(self, params: Params) -> Array: ...

    def params(self, point: Array) -> Params: ...


class Evaluated(NamedTuple):
    """What one pass over some episodes says of a member."""

    log_probs: Float[Array, " N"]  # each episode's log-likelihood
    counts: Array  # expected
    gradient: Params  # of the weighted total, with the tables' `effects` held fixed
    by_effects: Effects | None = None  # its gradient by those


class Statistics(NamedTuple):
    """What a family takes from the episodes besides their likelihood. Each is None where it has no use."""

    levels: Levels | None = None
    observations: "Normals | Product | None" = None  # the block of vector observations
    rewards: "Normals | None" = None  # that of normal rewards
    covariates: tuple[np.ndarray, ...] | None = None  # the roots of the terms' second moments


class Family(eqx.Module):
    """What the fit, optimism and the intervals need of a model class. `counts` are laid out as `probs`."""

    has_em: ClassVar[bool] = False  # whether `member` is an M-step, given expected counts

    if TYPE_CHECKING:

        @property
        def template(self) -> Model:
            """The model whose form all members share."""

    @abstractmethod
    def guess(self) -> Params:
        """The parameters that the family was built from."""

    @abstractmethod
    def free_parameters(self) -> int | Array: ...

    @property
    def has_fixed_rewards(self) -> bool:
        """Whether members differ only in probabilities, so that one's highest value bounds them all."""
        return False

    @abstractmethod
    def member(self, raw: Array) -> Params:
        """The parameters that a start stands for."""

    def loosened(self, params: Params, counts: Rows, count: float) -> Params:
        """A fit with this count added to every cell, where the family has cells."""
        return params

    def clipped(self, point: Array) -> Array:
        """A point in its `coordinates`, held where a probability reaches 0 and would grow again."""
        return point

    def reported(self, params: Params) -> Params:
        """A fit without what only the search needed."""
        return params

    @abstractmethod
    def model(self, params: Params | np.ndarray) -> Model: ...

    @abstractmethod
    def tables(self, params: Params) -> Any:
        """The member as a `System`."""

    @abstractmethod
    def probs(self, params: Params) -> Rows:
        """The counts that one visit to every row would be expected to leave."""

    @abstractmethod
    def evaluated(self, params: Params, data: Episodes, hints: Hints) -> Evaluated: ...

    @abstractmethod
    def coordinates(self, params: Params, counts: Rows) -> Coordinates: ...

    @abstractmethod
    def restarts(self, best: Params, counts: Rows, size: int, key: PRNGKeyArray) -> Array:
        """Starts for the fit: some fresh, and some that vary the best model."""

    @abstractmethod
    def jittered(self, best: Params, counts: Rows, thin: Float[Array, " size"], key: PRNGKeyArray) -> Array:
        """Starts near the best model, each with what rests on fewer counts than its `thin` drawn anew."""

    @property
    def plain(self) -> "Tabular | None":
        """The family itself if it is nothing but tables of probabilities, as some searches need."""
        return None

    def statistics(
        self, data: Episodes, variance_floor: Scalar, top_reward: Scalar | None = None
    ) -> Statistics:
        """With a `top_reward` the rewards are still being learned, and may turn out that high."""
        return Statistics()

    def given(self, statistics: Statistics) -> Self:
        """The family that suits the episodes behind these statistics. Its shapes stay."""
        return self

    def carried(self, mass: Array, before: Statistics, after: Statistics) -> Array:
        """Parameters or counts of the family that was given `before`, for the one given `after`."""
        return mass

    def log_prior(self, params: Params) -> Array:
        """For posterior sampling. Flat in the coordinates is, for a row of probabilities, Jeffreys's."""
        return jnp.zeros((), params.dtype)


def joined(parts: Iterable[AnyArray]) -> Float[Array, " P"]:
    return jnp.concatenate([part.ravel() for part in parts])
