"""The POMDP whose observations are several columns, each of its own kind."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jaxtyping import Array

from omle_jax.core.errors import InputError
from omle_jax.core.origin import moved
from omle_jax.core.types import AnyArray, Numbers
from omle_jax.core.variables import Variables
from omle_jax.inference.density import Components, Density
from omle_jax.models.parts import Categorical, Parts, Poisson, kind_of, normal_spans
from omle_jax.models.pomdp import POMDP


class MixedPOMDP(POMDP):
    """Build it with `from_probs`. Its `emission` holds each state's weights on the components."""

    @classmethod
    def from_probs(  # type: ignore[override]
        cls,
        start: Numbers,
        transition: Numbers,
        parts: Mapping[str | tuple[str, ...], Components],
        *,
        weights: Numbers | None = None,
        **rest: Any,
    ) -> "MixedPOMDP":
        """A model whose columns are independent given the state.

        Args:
            start: [S].
            transition: [A, S, S].
            parts: by column, one of `omle_jax.parts` or a density of your own. One that draws several
                columns has a tuple of names.
            weights: [S, K], if the parts have K components that the states share and mix.
            **rest: the other arguments of `POMDP.from_probs`, but for `reward`.
        """
        for name in {"emission", "density", "column_names"} & set(rest):
            raise InputError(f"a MixedPOMDP has no argument {name}: its parts say what it shows")
        if not isinstance(parts, Mapping) or not parts:
            raise InputError("parts must be a dict by column, such as {'visits': om.parts.poisson([1, 4])}")
        names = [key if isinstance(key, tuple) else (key,) for key in parts]
        densities = list(map(Density.of, parts.values()))
        for own, density in zip(names, densities, strict=True):
            if density.dimensions != len(own):
                raise InputError(f"the part for {', '.join(own)} draws {density.dimensions} columns")
            if density.count != densities[0].count:
                raise InputError(
                    f"the part for {own[0]} has {density.count} components, the first {densities[0].count}"
                )
        product = Parts(tuple(parts.values()), tuple(map(len, names)))
        columns = [name for own in names for name in own]
        model: Any = super().from_probs(
            start, transition, weights, density=product, column_names=columns, **rest
        )
        kinds = tuple(kind_of(part) for own, part in zip(names, product.parts, strict=True) for _ in own)
        return replace(model, names=model.names._replace(variables=Variables(model.names.columns, kinds)))

    @property
    def label_probs(self) -> dict[str, Array]:
        """By column of labels, [K, L]."""
        return {name: part.probs for name, part in self._of_kind(Categorical)}

    @property
    def rates(self) -> dict[str, Array]:
        """By column of counts, [K]."""
        return {name: part.rates for name, part in self._of_kind(Poisson)}

    @property
    def means(self) -> AnyArray | None:
        """[K, M], of the normal columns in their order."""
        origin, columns = self.names.origin, np.arange(sum(self.density.widths))
        parts = [
            moved(part.means, origin and origin.reordered(columns[span].tolist()), None)
            for span, part in normal_spans(self.density)
        ]
        return (np if any(isinstance(x, np.ndarray) for x in parts) else jnp).hstack(parts) if parts else None

    @property
    def covariances(self) -> Array | None:
        """[K, M, M], likewise."""
        parts = [part.covariances for _, part in normal_spans(self.density)]
        return jax.vmap(block_diag)(*parts) if parts else None

    def _of_kind(self, kind: type) -> list[tuple[str, Any]]:
        columns = self.names.columns or ()
        return [(columns[span.start], part) for span, part in self.density.spans() if isinstance(part, kind)]
