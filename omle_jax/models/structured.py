"""Model classes with far fewer parameters than table entries: the SAIL classes of the generic OMLE paper.

`of` makes the most even member of each, as `init` for `fit` or `learn`.
"""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from omle_jax.core.errors import InputError, as_numbers, check_count, check_distributions, on_host, refuse_any
from omle_jax.core.limits import check_size
from omle_jax.core.types import Numbers
from omle_jax.inference.tables import ModelClass
from omle_jax.models.pomdp import POMDP

Structured = TypeVar("Structured", bound=ModelClass)


class FactoredMDP(eqx.Module):
    """An MDP whose state is F factors, of which each moves by the action and by its parents alone.

    A state's number has a digit for each factor, the first factor's highest.
    """

    logits: tuple[Float[Array, "A parents values"], ...]
    start: Float[Array, " S"]
    reward: Float[Array, " S"]
    parents: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    discount: ClassVar[float] = 1.0

    @classmethod
    @on_host
    def of(
        cls,
        parents: Sequence[Sequence[int]],
        actions: int,
        *,
        start: Numbers,
        reward: Numbers,
        values: int = 2,
    ) -> "FactoredMDP":
        """The most even member of the class.

        Args:
            parents: for each of the F factors, the factors that its next value depends on.
            actions: their number.
            start: [S], known, where S is `values` to the power F.
            reward: [S], known, paid in each state reached.
            values: how many each factor takes.
        """
        actions, values = check_count("actions", actions), check_count("values", values)
        if not all(isinstance(own, list | tuple | range | np.ndarray) for own in parents):
            raise InputError("parents needs a list of factors for each factor, such as [[0], [0, 1]]")
        checked = tuple(
            tuple(check_count("a parent", at, 0, len(parents) - 1) for at in own) for own in parents
        )
        for factor in (factor for factor, own in enumerate(checked) if len(set(own)) < len(own)):
            raise InputError(f"parents[{factor}] names a factor twice")
        states = values ** check_count("the number of factors", len(parents))
        check_size("the transition table", actions, states, states)
        logits = tuple(jnp.zeros((actions, values ** len(own), values)) for own in checked)
        return _checked(cls(logits, _known("start", start, 1), _known("reward", reward, 1), checked))

    def pomdp(self) -> POMDP:
        actions, _, values = self.logits[0].shape
        digits = np.indices([values] * len(self.parents)).reshape(len(self.parents), -1)
        transition = jnp.ones((actions, digits.shape[1], 1), self.logits[0].dtype)
        for logits, parents in zip(self.logits, self.parents, strict=True):
            rows = values ** np.arange(len(parents))[::-1] @ digits[list(parents)]
            joint = transition[..., None] * jax.nn.softmax(logits)[:, rows, None]
            transition = joint.reshape(actions, digits.shape[1], -1)
        return POMDP.from_mdp(stop_gradient(self.start), transition, reward=self.reward)


class LinearMDP(eqx.Module):
    """A kernel linear MDP: P(s' | s, a) = φ(s, a)ᵀ W ψ(s'), with known features and an unknown W.

    φ, each row of W, and each of ψ's components are distributions, so that every W gives a valid model.
    """

    logits: Float[Array, "D E"]
    features: Float[Array, "A S D"]
    arrivals: Float[Array, "E S"]
    start: Float[Array, " S"]
    reward: Float[Array, " S"]
    discount: ClassVar[float] = 1.0

    @classmethod
    @on_host
    def of(cls, features: Numbers, arrivals: Numbers, *, start: Numbers, reward: Numbers) -> "LinearMDP":
        """`features` [A, S, D] is φ, and `arrivals` [E, S] is ψ. `start` [S] and `reward` [S] are known."""
        phi, psi = _known("features", features, 3), _known("arrivals", arrivals, 2)
        for name, table in (("features", phi), ("arrivals", psi)):
            check_distributions(name, np.asarray(table))
        logits = jnp.zeros((phi.shape[-1], len(psi)))
        return _checked(cls(logits, phi, psi, _known("start", start, 1), _known("reward", reward, 1)))

    def pomdp(self) -> POMDP:
        features, arrivals, start = stop_gradient((self.features, self.arrivals, self.start))
        return POMDP.from_mdp(start, features @ (jax.nn.softmax(self.logits) @ arrivals), reward=self.reward)


class SparseBandit(eqx.Module):
    """A bandit whose arm x pays 1 with probability (1 + xᵀθ) / 2, where ‖θ‖₁ ≤ 1 stands in for sparsity."""

    logits: Float[Array, "2 D"]  # of each weight's positive and negative part, beside 0 for what is left
    features: Float[Array, "A D"]
    discount: ClassVar[float] = 1.0

    @classmethod
    @on_host
    def of(cls, features: Numbers) -> "SparseBandit":
        """`features` [A, D] lie from -1 to 1."""
        known = _known("features", features, 2)
        refuse_any("features", np.asarray(known), np.abs(known) > 1, "is {}: scale them to lie from -1 to 1")
        return cls(jnp.zeros((2, known.shape[1])), known)

    @property
    def weights(self) -> Float[Array, " D"]:
        """θ."""
        positive, negative = jax.nn.softmax(jnp.append(self.logits, 0))[:-1].reshape(self.logits.shape)
        return positive - negative

    def pomdp(self) -> POMDP:
        means = (stop_gradient(self.features) @ self.weights).clip(-1, 1)[:, None, None]
        emission = (1 + means * jnp.array([-1, 1])) / 2
        return POMDP.from_probs([1], np.ones((len(emission), 1, 1)), emission, reward=[0, 1])


def _known(name: str, values: Numbers, axes: int) -> Array:
    array = as_numbers(name, values)
    if array.ndim != axes or not array.size:
        raise InputError(
            f"{name} must have {axes} {'axis' if axes == 1 else 'axes'}, not the shape {list(array.shape)}"
        )
    refuse_any(name, array, ~np.isfinite(array), "is {}: use finite numbers")
    return jnp.asarray(array, float)


def _checked(model: Structured) -> Structured:
    model.pomdp()
    return model
