"""A POMG of any horizon, whose strategies are policy graphs. A best response is a plan in a POMDP."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import jax
import numpy as np
from jaxtyping import Float

from omle_jax.core.errors import array_module
from omle_jax.core.labels import Names
from omle_jax.core.limits import check_size
from omle_jax.core.tracing import at_step
from omle_jax.core.types import AnyArray
from omle_jax.games.forms.controllers import Controller, Controllers, minimal, of_the_others, product
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.rules import Rules
from omle_jax.games.solving.facing import Facing, Process
from omle_jax.games.solving.strategic import Interests, Response
from omle_jax.planning.budget import Budget
from omle_jax.planning.dynamics import Dynamics, Step
from omle_jax.planning.hsvi import within_horizon

_SWEEPS = 16  # a count and not a time, so that a response is the same in every run


@dataclass(frozen=True, eq=False)
class ByGraphs:
    rules: Rules
    repertoires: Sequence[Controllers]
    interests: Interests
    _known: dict[tuple[bytes, ...], AnyArray] = field(default_factory=dict)

    def payoffs(self, joint: JointPolicy) -> np.ndarray:
        keys = joint.mapped(lambda player, each: self.repertoires[player].key(each))
        for profile in joint.profiles:
            if keys.members(profile) not in self._known:
                discount = self.repertoires[0].discount
                self._known[keys.members(profile)] = profile_values(
                    self.rules, joint.members(profile), discount
                )
        return np.array([self._known[keys.members(profile)] for profile in joint.profiles])

    def response(self, joint: JointPolicy, player: int, sought: np.ndarray) -> Response:
        own, seats = self.repertoires[player], [each.seat for each in self.repertoires]
        process = Facing.of(seats, player, of_the_others(joint, player), sought).process(self.rules)
        dynamics = _dynamics(process, own.discount, self.rules.first_reward @ sought)
        found = within_horizon(dynamics, Budget(sweeps=_SWEEPS))
        unlabelled = replace(own, seat=own.seat._replace(names=Names()))
        return Response(unlabelled.strategy(found.policy), found.value, found.upper_bound)


def profile_values(rules: Rules, controllers: Sequence[Controller], discount: float) -> Float[AnyArray, " P"]:
    """Every player's expected return. It is differentiable in the rules."""
    xp = array_module(rules)
    together = minimal(*product(controllers, len(controllers[0].probs)))
    states, players = rules.reward.shape[2:]
    check_size("the values of the players' policies", *together.successors.shape[1:], states, players)
    later = xp.zeros((together.width, states, players), rules.reward.dtype)
    with jax.default_matmul_precision("highest"):
        for t in reversed(range(len(together.probs))):
            node, action = np.nonzero(together.probs[t])
            emission = at_step(rules.emission, t)[action % rules.emission.shape[1]]
            arriving = xp.einsum("cuo,coup->cup", emission, later[together.successors[t, node, action]])
            worth = (
                at_step(rules.reward, t)[action] + discount * at_step(rules.transition, t)[action] @ arriving
            )
            shares = (node == np.arange(together.width)[:, None]) * together.probs[t, node, action]
            later = xp.tensordot(shares, worth, 1)
        return rules.first_reward + xp.tensordot(together.opening.T @ rules.opening, later, 2)


def _dynamics(process: Process, discount: float, first_reward: float) -> Dynamics:
    """As a POMDP whose state also holds the last observation. A step has only the states that can occur."""
    horizon, actions, observations, _, _ = process.kernel.shape
    layers = [np.nonzero(process.opening)]
    for kernel in process.kernel:
        layers.append(np.nonzero(kernel[:, :, layers[-1][1]].any((0, 2))))
    width = max(len(states) for _, states in layers)
    check_size("the process that a player faces", horizon, actions, width, width)
    is_real = [np.arange(width) < len(states) for _, states in layers]
    seen, states = np.array([[np.resize(part, width) for part in layer] for layer in layers]).swapaxes(0, 1)
    shows = (seen[:, None] == np.arange(observations + 1)[:, None]).astype(float)
    steps = [
        Step(
            list(process.kernel[t][:, seen[t + 1], states[t, :, None], states[t + 1]] * is_real[t + 1]),
            np.broadcast_to(shows[t + 1, :-1], (actions, observations, width)),
            process.reward[t][:, states[t]],
            discount,
        )
        for t in range(horizon)
    ]
    return Dynamics(
        steps, shows[0] * process.opening[seen[0], states[0]] * is_real[0], shows[0], first_reward
    )
