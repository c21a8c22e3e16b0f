"""The steps of the constrained optimiser: rough ones that follow a moving policy, and precise ones."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from omle_jax.core.tracing import static
from omle_jax.solvers.confidence.constrained import Evaluation
from omle_jax.solvers.fitting.lbfgs import LBFGS
from omle_jax.solvers.fitting.preconditioner import Preconditioner


class _Adam(NamedTuple):
    trial: Array
    centre: Array
    moments: optax.OptState
    force: Array


@static
class DualAscent:
    """Adam on the Lagrangian, while λ follows by dual ascent.

    The dual variable is the force |∇f| / λ, in the likelihood's own units. So one setting suits rewards of
    any scale, and values that start a thousand times too small, as in a long lock.

    Attributes:
        stages: how often the objective may respond.
        steps: in each stage.
        rates: Adam's first and last.
        first_force: as a multiple of the set's radius, √(2β).
        dual_rate: of the force's logarithm.
        aim: the share of β that the gap is steered to, so that most late iterates are inside.
        late: the progress from which an iterate far outside the set is drawn back towards its centre.
        lenience: how far outside it may then be, for each unit of progress that is left.
        penalty_weight: on σ_S below α.
        repair_steps: the most Newton steps that make an iterate revealing.
    """

    stages: int = 10
    steps: int = 5
    rates: tuple[float, float] = (0.8, 0.05)
    first_force: float = 2.5
    dual_rate: float = 0.15
    aim: float = 0.9
    late: float = 0.7
    lenience: float = 4.0
    penalty_weight: float = 3.0
    repair_steps: int = 4

    def init(
        self,
        preconditioner: Preconditioner,
        point: Array,
        centre: Array,
        beta: Array,
        scale: Callable[[], Array],
    ) -> _Adam:
        return _Adam(point, centre, _ADAM.init(point), self.first_force * jnp.sqrt(2 * beta))

    def admitted(self, preconditioner: Preconditioner, state: _Adam) -> tuple[Array, Array]:
        return preconditioner.repaired(state.trial, self.repair_steps)

    def step(self, state: _Adam, here: Evaluation) -> tuple[_Adam, Array]:
        used, multiplier = here.gap / here.beta, (jnp.linalg.norm(here.gradient) + 1e-20) / state.force
        restraint = here.gap_gradient + self.penalty_weight * here.penalty_gradient
        direction, moments = _ADAM.update(here.gradient / multiplier - restraint, state.moments)
        rate = self.rates[0] * (self.rates[1] / self.rates[0]) ** here.progress
        force = state.force * jnp.exp(self.dual_rate * jnp.clip(1 - used / self.aim, -1, 1))
        # Where the likelihood flattens, as behind a sigmoid, the way back is too long for the last steps.
        is_lost = (here.progress > self.late) & (used > 1 + jax.nn.relu(0.9 - here.progress) * self.lenience)
        drawn_back = state.centre + (here.point - state.centre) * jnp.sqrt(self.aim / used)
        trial = jnp.where(is_lost, drawn_back, here.point + rate * direction)
        return _Adam(trial, state.centre, moments, force), multiplier

    def end_stage(
        self, preconditioner: Preconditioner, state: _Adam, has_stalled: Array
    ) -> tuple[_Adam, Array]:
        return state, jnp.bool_(False)


_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9, eps=0.01)


class _Augmented(NamedTuple):
    lbfgs: LBFGS
    multiplier: Array
    correction: Array  # the factor by which the best iterate so far says that the multiplier is off

    @property
    def trial(self) -> Array:
        return self.lbfgs.trial


@static
class AugmentedLagrangian:
    """L-BFGS on the method of multipliers (Hestenes 1969), to the precision that an interval needs.

    Attributes:
        stages: the most updates of λ.
        steps: in each stage.
        quadratic_weight: on the squared excess over β, in units of 1 / β.
        aim: the share of β that the gap is steered to, so that a converging search is inside.
        tolerance: on the factor by which λ would still grow.
        penalty_weight: on σ_S below α.
        repair_steps: the most Newton steps that make a stage's first iterate revealing.
    """

    stages: int = 12
    steps: int = 25
    quadratic_weight: float = 1.5
    aim: float = 0.999
    tolerance: float = 1e-3
    penalty_weight: float = 30.0
    repair_steps: int = 4

    def init(
        self,
        preconditioner: Preconditioner,
        point: Array,
        centre: Array,
        beta: Array,
        scale: Callable[[], Array],
    ) -> _Augmented:
        # Where the likelihood is round, this multiplier is already the right one.
        return self._stage(preconditioner, point, scale() / jnp.sqrt(2 * beta))

    def admitted(self, preconditioner: Preconditioner, state: _Augmented) -> tuple[Array, Array]:
        return state.trial, preconditioner.problem.is_revealing(preconditioner.params(state.trial))

    def step(self, state: _Augmented, here: Evaluation) -> tuple[_Augmented, Array]:
        weight = self.quadratic_weight / here.beta
        factor = jax.nn.relu(1 + weight * (here.gap - self.aim * here.beta))
        loss = factor**2 / (2 * weight) + self.penalty_weight * here.penalty - here.gain / state.multiplier
        restraint = factor * here.gap_gradient + self.penalty_weight * here.penalty_gradient
        lbfgs = state.lbfgs.given(loss, restraint - here.gradient / state.multiplier)
        correction = jnp.where(lbfgs.loss < state.lbfgs.loss, factor, state.correction)
        return _Augmented(lbfgs, state.multiplier, correction), state.multiplier

    def end_stage(
        self, preconditioner: Preconditioner, state: _Augmented, has_stalled: Array
    ) -> tuple[_Augmented, Array]:
        multiplier = state.multiplier * state.correction.clip(0.2, 5)
        has_converged = has_stalled & (state.correction < 1 + self.tolerance)
        return self._stage(preconditioner, state.lbfgs.point, multiplier), has_converged

    def _stage(self, preconditioner: Preconditioner, point: Array, multiplier: Array) -> _Augmented:
        point = preconditioner.repaired(point, self.repair_steps)[0]
        return _Augmented(LBFGS.at(point), multiplier, jnp.ones_like(multiplier))
