"""Any policy file, read against the model that it is to run in."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.inference.tables import Model
from omle_jax.io.formats import is_solver_policy, load, part_of
from omle_jax.io.solver_policies.reading import read_solver_policy
from omle_jax.planning.controller import Controller
from omle_jax.planning.result import Plan
from omle_jax.planning.value import value


def read_policy(path: str | Path, model: Model, discount: float | None = None) -> Plan:
    """The policy in pomdp-solve's .alpha or .pg, in SARSOP's .policy or in one of our files, and its value.

    The value is that of the returned policy in `model`, whatever the file claims, and the upper bound is
    infinite. The alpha vectors are a solver's file's own, and need not match the policy's nodes.
    `discount` replaces the model's for a solver's file, which has none.
    """
    if is_solver_policy(path):
        return read_solver_policy(path, model, discount)
    if discount is not None:
        raise InputError(
            f"{path}: discount is for .alpha, .pg and .policy files, which have none of their own"
        )
    policy: Any = part_of(found := load(path), "policy", Policy | Controller, "policy of one agent", path)
    plan = found if isinstance(found, Plan) else Plan(policy, 0, 0)
    return replace(plan, value=float(value(model, policy)), upper_bound=math.inf)
