"""The POMDP with many states, each of which leads to few others."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.sparse import csr_array, issparse

from omle_jax.core.errors import (
    ROW_SUM_TOLERANCE,
    InputError,
    as_numbers,
    check_distributions,
    check_number,
    is_traced,
    on_host,
    refuse_any,
)
from omle_jax.core.labels import Names, checked_labels
from omle_jax.core.limits import check_arrivals, check_rewards, check_size, rounded_rewards
from omle_jax.core.termination import Termination
from omle_jax.core.types import ByLabel, Numbers
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.sparse import SparseTables, as_matrices
from omle_jax.models.pomdp import POMDP, by_label, check_end_pays_nothing
from omle_jax.models.shapes import check_shapes

MOST_DENSE_ENTRIES = 2**24  # A × S × S, up to which a world or a .pomdpx file is a POMDP


class SparsePOMDP(eqx.Module):
    """A known POMDP with tied tables, whose transition is never held as [S, S]. Build it with `from_probs`.

    Action a leads from state s to `arrivals[a, s, k]` with probability `arrival_probs[a, s, k]`.
    """

    start: Float[Array, " S"]
    arrivals: Int[Array, "A S K"]
    arrival_probs: Float[Array, "A S K"]
    emission: Float[Array, "*actions S O"]
    first_emission: Float[Array, "S O"] | None
    reward: Float[Array, " O"] | None
    state_reward: Float[Array, "A S"] | None
    names: Names = eqx.field(static=True)
    discount: float = eqx.field(static=True)

    @classmethod
    @on_host
    def from_probs(
        cls,
        start: Numbers,
        transition: Sequence[Any],
        emission: Numbers,
        *,
        first_emission: Numbers | None = None,
        reward: Numbers | None = None,
        state_reward: Numbers | None = None,
        discount: float = 1.0,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> "SparsePOMDP":
        """A model from probabilities, which are checked.

        `transition` has a `scipy.sparse` matrix [S, S] for each action, from row to column. The other
        arguments are dense, as for `POMDP.from_probs`.
        """
        matrices = _checked_matrices(transition)
        given = {"start": start, "emission": emission, "first_emission": first_emission}
        given |= {"reward": reward, "state_reward": state_reward}
        for name in filter(lambda name: issparse(given[name]), given):
            raise InputError(f"only the transition may be sparse: give {name}.toarray()")
        arrays = {name: np.asarray(as_numbers(name, x)) for name, x in given.items() if x is not None}
        shapes = {name: array.shape for name, array in arrays.items()}
        sizes = check_shapes(shapes | {"transition": (len(matrices), *matrices[0].shape)}, True)[0]
        check_size("the emission table", sizes["A"], sizes["S"], sizes["O"])
        names = Names(
            checked_labels("state_names", state_names, sizes["S"]),
            checked_labels("action_names", action_names, sizes["A"]),
            checked_labels("observation_names", observation_names, sizes["O"]),
        )
        arrivals, arrival_probs = _padded(matrices, names)
        probs = {
            name: _normalised(check_distributions(name, arrays[name]))
            for name in ("start", "emission", "first_emission")
            if name in arrays
        }
        return cls(
            probs["start"],
            jax.device_put(arrivals),
            _normalised(arrival_probs),
            probs["emission"],
            probs.get("first_emission"),
            _rounded("reward", arrays.get("reward")),
            _rounded("state_reward", arrays.get("state_reward")),
            names,
            check_number("discount", discount, 0, 1),
        )

    @property
    def states(self) -> int:
        return self.start.shape[-1]

    @property
    def actions(self) -> int:
        return self.arrivals.shape[-3]

    @property
    def observations(self) -> int:
        return self.emission.shape[-1]

    @property
    def horizon(self) -> None:
        return None

    @property
    def transition(self) -> list[csr_array]:
        """A matrix [S, S] for each action, on the host."""
        return as_matrices(self.arrivals, self.arrival_probs)

    def with_rewards(
        self, reward: ByLabel | None = None, state_reward: ByLabel | None = None
    ) -> "SparsePOMDP":
        """The model with these rewards in place of all that it has, as for `POMDP.with_rewards`."""
        shown = by_label("observation", reward, self.names.observations, self.observations)
        paid = by_label("action", state_reward, self.names.actions, self.actions)
        if isinstance(state_reward, Mapping) and paid.ndim == 1:
            paid = paid[:, None] * np.ones(self.states)
        given = {"reward": shown, "state_reward": paid}
        arrays = {name: as_numbers(name, table) for name, table in given.items() if table is not None}
        shapes = {"start": self.start.shape, "emission": self.emission.shape}
        shapes["transition"] = self.actions, self.states, self.states
        check_shapes(shapes | {name: array.shape for name, array in arrays.items()}, True)
        check_end_pays_nothing(shown, termination := Termination.of(self.names))
        shown, paid = (_rounded(name, arrays.get(name)) for name in given)
        paid = None if paid is None else jnp.where(termination.has_ended(self.states), 0, paid)
        return dataclasses.replace(self, reward=shown, state_reward=paid)

    @on_host
    def dense(self) -> POMDP:
        """The same model as a `POMDP`, if its transition [A, S, S] is within the limit."""
        check_size("the dense transition table", self.actions, self.states, self.states)
        return POMDP.from_probs(
            self.start,
            np.stack([matrix.toarray() for matrix in self.transition]),
            self.emission,
            first_emission=self.first_emission,
            reward=self.reward,
            state_reward=self.state_reward,
            discount=self.discount,
            state_names=self.names.states,
            action_names=self.names.actions,
            observation_names=self.names.observations,
        )

    def __str__(self) -> str:
        if is_traced(self):
            return repr(self)
        probs = np.asarray(self.arrival_probs)
        facts = {
            "states": f"{self.states:,}, of which {np.count_nonzero(np.asarray(self.start)):,} can start",
            "actions": f"{self.actions:,}",
            "observations": f"{self.observations:,}",
            "transitions": f"{np.count_nonzero(probs):,}, at most {probs.shape[-1]:,} from a state",
            "discount": f"{self.discount:g}",
        }
        for name, table in (("reward", self.reward), ("state reward", self.state_reward)):
            if table is not None:
                facts[name] = f"from {np.asarray(table).min():.4g} to {np.asarray(table).max():.4g}"
        return "\n".join(["sparse POMDP", *(f"  {name:14}{fact}" for name, fact in facts.items())])

    def tables(self) -> SparseTables:
        """The model in the layout that inference, planning and sampling read."""
        if self.start.ndim != 1:
            raise InputError("this is a stack of models: map over it with equinox.filter_vmap")
        dtype, rows = self.start.dtype, (self.actions, self.states)
        shown = jnp.zeros(self.observations, dtype) if self.reward is None else self.reward.astype(dtype)
        paid = jnp.zeros(rows, dtype) if self.state_reward is None else self.state_reward.astype(dtype)
        return SparseTables(
            arrivals=self.arrivals,
            arrival_probs=self.arrival_probs,
            emission=jnp.broadcast_to(self.emission, (*rows, self.observations)),
            first_emission=self.emission if self.emission.ndim == 2 else self.first_emission,
            start=self.start,
            rewards=Rewards.of(shown, shown[None], paid[None]),
            horizon=None,
            discount=self.discount,
            names=self.names,
            termination=Termination.of(self.names),
        )


def dense_if_small(
    start: Numbers, transition: Sequence[Any], emission: Numbers, **rest: Any
) -> POMDP | SparsePOMDP:
    """From the arguments of `SparsePOMDP.from_probs`."""
    if len(transition) * transition[0].shape[0] ** 2 > MOST_DENSE_ENTRIES:
        return SparsePOMDP.from_probs(start, transition, emission, **rest)
    return POMDP.from_probs(start, np.stack([matrix.toarray() for matrix in transition]), emission, **rest)


def _checked_matrices(transition: Any) -> list[csr_array]:
    if issparse(transition) or not hasattr(transition, "__len__") or len(transition) == 0:
        raise InputError("transition must be a list with a matrix [S, S] for each action")
    matrices: list[csr_array] = []
    for action, given in enumerate(transition):
        name = f"transition[{action}]"
        given = given if issparse(given) else np.asarray(as_numbers(name, given))
        if given.ndim != 2 or given.dtype.kind not in "biuf":
            raise InputError(f"{name} must be a matrix [S, S] of real numbers")
        if matrices and given.shape != matrices[0].shape:
            raise InputError(f"{name} has shape {list(given.shape)}, unlike transition[0]")
        matrices.append(matrix := csr_array(given, dtype=float, copy=True))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        for at in np.flatnonzero(~np.isfinite(matrix.data) | (matrix.data < 0)):
            place = f"{action}, {np.searchsorted(matrix.indptr, at, 'right') - 1}, {matrix.indices[at]}"
            raise InputError(f"transition[{place}] is {matrix.data[at]:.7g}, which is not a probability")
    sums = np.array([matrix.sum(1) for matrix in matrices])
    refuse_any("transition", sums, np.abs(sums - 1) > ROW_SUM_TOLERANCE, "sums to {}, not 1")
    return matrices


def _padded(matrices: list[csr_array], names: Names) -> tuple[np.ndarray, np.ndarray]:
    """The arrivals and their probabilities, with every row as long as the longest."""
    check_arrivals(counts := np.array([np.diff(matrix.indptr) for matrix in matrices]), names[1], names[0])
    is_used = np.arange(counts.max()) < counts[..., None]
    arrivals, probs = np.zeros(is_used.shape, np.int32), np.zeros(is_used.shape)
    arrivals[is_used] = np.concatenate([matrix.indices for matrix in matrices])
    probs[is_used] = np.concatenate([matrix.data for matrix in matrices])
    return arrivals, probs


def _normalised(probs: np.ndarray) -> Any:
    return jax.device_put((probs / probs.sum(-1, float, keepdims=True)).astype(jnp.result_type(float)))


def _rounded(name: str, rewards: np.ndarray | None) -> Array | None:
    return (
        None
        if rewards is None
        else rounded_rewards(name, check_rewards(name, rewards), jnp.result_type(float))
    )
