"""`check_model`: whether a model class keeps the promises that the fit, the planner and the loop rely on."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count
from omle_jax.core.policy import Policy
from omle_jax.inference.likelihood import log_likelihood
from omle_jax.inference.tables import Model, built, system_of
from omle_jax.models.form import form_of
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.sampling import simulate
from omle_jax.planning.value import value
from omle_jax.solvers.families.custom import Custom
from omle_jax.solvers.families.family import Family, Params
from omle_jax.solvers.families.isometries import Isometries
from omle_jax.solvers.fitting.fit import fit

_SPREADS = (1.0, 0.3, 2.0, 4.0)  # of the noise on the parameters, out to where restarts can land
_EPISODES = 500
_STEP, _GRADIENT_TOLERANCE = 1e-2, 0.05


def check_model(model: Model, *, horizon: int, key: PRNGKeyArray) -> None:
    """Try the class of `model` at random parameters. Raise an `InputError` that names the first fault.

    It must build the same valid POMDP inside and outside `jit`, with rewards and with the right gradient.
    And from `model`, `fit` must explain episodes as well as the member that played them.
    """
    name, rng = type(model).__name__, generator(key)
    try:
        policy = Policy.uniform(system_of(model).actions, check_count("horizon", horizon))
        form_of(model)  # refuses a class that cannot be learned
        family = Isometries(model) if isinstance(model, KrausPSR) else Custom.of(model)
    except jax.errors.JAXTypeError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{name}.pomdp() fails under jit, so use jax.numpy and no branch on a parameter: {cause}"
        ) from None
    if not built(model).has_rewards:
        raise InputError(f"{name}.pomdp() states no rewards, which planning and learning need")

    points = [family.guess() + spread * rng.normal(size=family.guess().shape) for spread in _SPREADS]
    for member in map(family.model, points):
        _check_tables(name, member)
    truth = family.model(points[0])
    data = simulate(truth, policy, _EPISODES, key)
    _check_gradient(name, family, points[0], (data, policy), rng)
    shortfall = float(log_likelihood(truth, data).sum()) - fit(data, init=model, key=key).log_likelihood
    if not shortfall < 1:
        raise InputError(
            f"the fit of {name} ends {shortfall:.3g} nats below the member that played the episodes:"
            " keep its parameters on a scale of about 1"
        )


def _check_tables(name: str, member: Model) -> None:
    try:
        plain = built(member).tables()
    except InputError as error:
        raise InputError(
            f"some parameters of {name} give no valid model, so use a softmax or a sigmoid: {error}"
        ) from None
    if not eqx.tree_equal(plain, system_of(member), rtol=1e-3, atol=1e-4):
        raise InputError(f"{name}.pomdp() builds another model under jit: it must depend on its fields alone")


def _check_gradient(
    name: str, family: Family, point: Params, trial: tuple[Episodes, Policy], rng: np.random.Generator
) -> None:
    data, policy = trial

    @eqx.filter_jit
    @jax.value_and_grad
    def score(point: Params) -> jax.Array:
        return log_likelihood(family.model(point), data).mean() + value(family.model(point), policy)

    direction = rng.normal(size=point.shape) / np.sqrt(point.size)
    (here, gradient), (ahead, _), (behind, _) = (
        score(point + step * direction) for step in (0, _STEP, -_STEP)
    )
    if not np.isfinite(gradient).all():
        raise InputError(
            f"the gradient of {name} is not finite: look for a log, a root or a division at zero"
        )
    rounding = 100 * np.finfo(here.dtype).eps * abs(here)
    if (
        abs(ahead - behind - 2 * _STEP * gradient @ direction)
        > _GRADIENT_TOLERANCE * abs(ahead - behind) + rounding
    ):
        raise InputError(
            f"the gradient of {name} differs from finite differences: look for a rounding or a stop_gradient"
        )
