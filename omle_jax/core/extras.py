"""Libraries that are optional."""

import importlib
from typing import Any

from omle_jax.core.errors import InputError

_LIBRARIES = {
    "gymnasium": "Gymnasium",
    "openspiel": "OpenSpiel",
    "pettingzoo": "PettingZoo",
    "slurm": "submitit",
}


def imported(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise InputError(f"this needs {_LIBRARIES[extra]}: pip install 'omle-jax[{extra}]'") from None
