"""The policy that a learner recommends, given its final fit."""

from collections.abc import Sequence

import numpy as np

from omle_jax.agents.settings import Task
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Model
from omle_jax.planning.plan import plan
from omle_jax.planning.value import value

_SWEEPS = 8
_TIE = 1e-3  # as a share of the value


def recommended(model: Model, task: Task, played: Sequence[Policy], episodes: Sequence[int]) -> Policy:
    """The best policy for the fit. Of those that tie for that, the one played in the largest round.

    Rows that the data leave open can make a policy that was never tried look as good as a proven one.
    """
    best = plan(model, *task, seconds=None, sweeps=_SWEEPS)
    for round_number in np.argsort(episodes, kind="stable")[::-1]:
        policy = played[round_number]
        is_pure = np.all(np.asarray(policy.action_probs).max(-1) == 1)
        if is_pure and float(value(model, policy)) >= best.value - _TIE * abs(best.value):
            return policy
    return best.policy
