"""The type aliases that recur."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
from jax import Array

AnyArray: TypeAlias = Array | np.ndarray  # on the host or in a trace
Scalar: TypeAlias = float | Array  # a Python number, or a traced one
Integer: TypeAlias = int | Array
Label: TypeAlias = Hashable  # what the user calls a state, an action or an observation
Numbers: TypeAlias = npt.ArrayLike  # a user's array or nested lists, before `as_numbers`
ByLabel: TypeAlias = Numbers | Mapping[Any, Numbers]  # a table, or its rows by label

Tree = TypeVar("Tree")
