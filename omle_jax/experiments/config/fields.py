"""The kinds of number in a config."""

from typing import Annotated

import msgspec

from omle_jax.core.limits import MAX_HORIZON, MAX_SETTING

Count = Annotated[int, msgspec.Meta(ge=1)]
Horizon = Annotated[int, msgspec.Meta(ge=1, le=MAX_HORIZON)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=MAX_SETTING)]
