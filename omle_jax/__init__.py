"""Learn to act in partially observable worlds from few episodes, by optimistic maximum likelihood."""

from omle_jax.base.episodes import Episodes
from omle_jax.base.errors import InputError
from omle_jax.base.policy import Policy
from omle_jax.envs import builtin as worlds
from omle_jax.experiments.learn import learn
from omle_jax.inference.likelihood import beliefs, log_likelihood
from omle_jax.io.pomdp_file import read_pomdp
from omle_jax.io.saved import load, save
from omle_jax.learning.fit import Fit, fit
from omle_jax.learning.loop import Round, Run
from omle_jax.models.alignment import align
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing
from omle_jax.models.sampling import simulate
from omle_jax.planning.plan import Plan, plan
from omle_jax.planning.value import value

__all__ = [
    "POMDP",
    "Episodes",
    "Fit",
    "InputError",
    "Plan",
    "Policy",
    "Round",
    "Run",
    "align",
    "beliefs",
    "fit",
    "learn",
    "load",
    "log_likelihood",
    "plan",
    "read_pomdp",
    "revealing",
    "save",
    "simulate",
    "value",
    "worlds",
]
