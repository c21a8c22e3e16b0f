"""Learn to act in partially observable worlds from few episodes, by optimistic maximum likelihood."""

from omle_jax.base.episodes import Episodes
from omle_jax.base.errors import InputError
from omle_jax.base.policy import Policy
from omle_jax.experiments.learn import learn
from omle_jax.inference.likelihood import beliefs, log_likelihood
from omle_jax.io.pomdp_file import read_pomdp
from omle_jax.models.pomdp import POMDP
from omle_jax.models.revealing import revealing
from omle_jax.models.sampling import simulate
from omle_jax.planning.plan import plan
from omle_jax.planning.value import value
