"""Raw observations as what episodes record and a policy follows, for the length of one `play`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from jaxtyping import PyTree

from omle_jax.core.episodes import MISSING, Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.labels import OTHER, fingerprint, label_of, shortened
from omle_jax.core.limits import MAX_LABELS
from omle_jax.core.matching import matched_policy, policy_in
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.envs.spaces import observed


class Declared:
    """Positions in the observation space, or vectors."""

    def __init__(self, space: object, spec: Spec, policy: Policy) -> None:
        self.space, self.observations, self.spec = space, observed(space), spec
        self.policy = policy_in(policy, spec)
        self._positions: dict[Hashable, int] = {}

    def read(self, shown: PyTree) -> tuple[Any, Any]:
        """What the episodes record, and what the policy is given."""
        if self.spec.dimensions is not None:
            return (point := self._position(shown)), point
        if (position := self._positions.get(key := fingerprint(shown))) is None:
            position = self._positions[key] = self._position(shown)
        return position, position

    def named(self, data: Episodes) -> Episodes:
        return replace(data, names=self.spec.names)

    def _position(self, shown: PyTree) -> Any:
        position, length = self.observations.position(shown), self.spec.dimensions
        if position == self.observations.count if length is None else len(position) != length:
            raise InputError(f"the environment showed {shown}, which is not in {self.space}")
        return position.tolist()


class Discovered:
    """Labels, numbered as they are met. The policy keeps its own."""

    def __init__(self, spec: Spec, policy: Policy) -> None:
        own = policy.names.observations
        if policy.observations is not None and own is None:
            raise InputError(
                "this environment's observations are labels, so the policy needs them too, but it sees"
                + (" positions" if policy.dimensions is None else f" vectors of length {policy.dimensions}")
            )
        self.names = spec.names._replace(observations=own)
        self.policy = matched_policy(policy, self.names, spec.actions, policy.observations)
        self._slots = {label: at for at, label in enumerate(own or ())}
        self._positions: dict[str, int] = {}
        self._known: dict[Hashable, tuple[int, int]] = {}

    def read(self, shown: PyTree) -> tuple[int, int]:
        if (found := self._known.get(key := fingerprint(shown))) is None:
            found = self._known[key] = (MISSING, MISSING) if shown is None else self._placed(label_of(shown))
        return found

    def named(self, data: Episodes) -> Episodes:
        names = self.names._replace(observations=tuple(self._positions))
        return replace(data, names=names, order_is_arbitrary=True)

    def _placed(self, label: str) -> tuple[int, int]:
        if (position := self._positions.setdefault(label, len(self._positions))) == MAX_LABELS:
            raise InputError(
                f"the environment has shown over {MAX_LABELS:,} distinct observations, which is the limit;"
                f" the last was {shortened(label)}"
            )
        return position, self._slots.get(label, self._slots.get(OTHER, MISSING))
