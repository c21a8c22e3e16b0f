"""What a report is made of."""

from typing import Any

from omle_jax.inference.tables import Tables
from omle_jax.models.confusion import by_steps

Facts = dict[str, Any]


def of_revealing(tables: Tables) -> Facts:
    steps = list(by_steps(tables))
    return {
        "revealing": steps[0].sigma,
        "least_revealing_m": next((each.m for each in steps if each.sigma > 0), None),
        "by_m": [each._asdict() for each in steps],
    }
