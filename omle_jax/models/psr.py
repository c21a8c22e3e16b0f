"""The predictive state representation of a model, at the least rank that gives the same probabilities."""

import dataclasses
import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError, check_count, on_host
from omle_jax.core.labels import or_numbers
from omle_jax.core.limits import check_size
from omle_jax.core.termination import Termination
from omle_jax.core.tracing import at_step, in_float64
from omle_jax.inference.likelihood import predictive_states
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import EXACT, Model, System, Tables, dense_system_of
from omle_jax.models.panels import printable
from omle_jax.models.spans import Span, spans

Test = tuple[tuple[Any, ...], ...]

_MOST_BRANCH_ENTRIES = 2**25


class PSR(eqx.Module):
    """Its state is the probabilities that some core tests would succeed. Build it with `from_pomdp`.

    Those are often nearly dependent, so `operators` work in a steadier basis, from which `outcomes`
    lead to them. What has a step axis is padded with zeros to the largest rank.
    """

    operators: Operators
    outcomes: Float[Array, "L S S"]
    tests_by_step: tuple[tuple[Test, ...], ...] = eqx.field(static=True)

    @classmethod
    @on_host
    def from_pomdp(cls, model: Model, *, keep_rewards: bool = False) -> "PSR":
        """A model's linear PSR of least rank (Littman, Sutton and Singh 2001), found on the host.

        Args:
            model: a POMDP that shows symbols, a model class, or a `KrausPSR`.
            keep_rewards: whether to raise the rank until the rewards are linear in the state.
        """
        system = dense_system_of(model)
        system.check_given("a PSR")
        whole, tolerance = _on_the_host(system), 20 * float(np.finfo(system.dtype).eps) + 1e-9
        reachable = _reachable(whole, tolerance)
        testable, tests = _testable(reachable, keep_rewards, tolerance)
        outcomes = [span.rows[:, span.echelon()[1]].T for span in tests]
        words = tuple(tuple(word[:0:-1] + word[0] for word in span.words) for span in tests)
        return jax.tree.map(
            lambda x: jnp.asarray(x, system.dtype), cls(testable, _stacked(outcomes, 2), words)
        )

    @property
    def rank(self) -> int:
        return self.operators.states

    @property
    def discount(self) -> float:
        return self.operators.discount

    @property
    def has_linear_rewards(self) -> bool:
        """Whether values can be found. They cannot if a reward tells apart states that no test can."""
        return self.operators.has_linear_rewards

    def core_tests(self, step: int = 0) -> tuple[Test, ...]:
        """Each is a sequence of (action, observation), or of (action, reward, observation) if rewards count.

        The first is the empty test. One added by `keep_rewards` ends with (action, "reward").
        """
        return self.tests_by_step[
            min(check_count("step", step, 0, self.operators.horizon or np.inf), len(self.outcomes) - 1)
        ]

    def predictions(self, data: Episodes) -> Float[Array, "N H+1 S"]:
        """[N, H + 1, rank]: each core test's probability after each step. Past an end the last repeat."""
        steps = jnp.minimum(jnp.arange(data.horizon + 1), data.lengths[:, None]).clip(
            max=len(self.outcomes) - 1
        )
        return jnp.einsum(
            "nts,ntsq->ntq", predictive_states(self, data), self.outcomes[steps], precision=EXACT
        )

    @on_host
    def conditioning(self, horizon: int) -> float:
        """The most that any policy of `horizon` actions amplifies an ℓ₁ error in the predictions.

        It is the 1/γ of Liu, Netrapalli, Szepesvári and Jin 2022 (arXiv:2209.14997).
        """
        system, outcomes = in_float64((self.operators, self.outcomes))
        system.check_horizon("the policy", check_count("horizon", horizon))
        branches = int(np.prod(system.matrices.shape[1:4]))
        if branches ** min(horizon, 64) * self.rank**2 > _MOST_BRANCH_ENTRIES:
            raise InputError(f"the conditioning visits {branches}^{horizon} futures: use a shorter horizon")

        def amplified(errors: np.ndarray, t: int) -> np.ndarray:
            if t == horizon:
                return np.abs(errors @ at_step(system.totals, t))
            later = errors @ at_step(system.matrices, t)
            sizes = amplified(later.reshape(-1, self.rank), t + 1).reshape(system.actions, -1, len(errors))
            return sizes.sum(1).max(0)

        return max(
            float(amplified(np.linalg.pinv(each), t).max()) for t, each in enumerate(outcomes[: horizon + 1])
        )

    def __str__(self) -> str:
        names = self.operators.names
        actions, observations = map(
            or_numbers, names[1:3], (self.operators.actions, self.operators.observations)
        )

        def worded(action: int, *outcome: Any) -> str:
            seen = outcome[-1] if isinstance(outcome[-1], str) else observations[outcome[-1]]
            return printable(" ".join([actions[action], "→", *(f"{paid:g}" for paid in outcome[:-1]), seen]))

        return "\n".join(
            f"core tests{'' if self.operators.horizon is None else f', step {step}'}\n"
            + "\n".join(f"  {', '.join(worded(*each) for each in test) or '(empty)'}" for test in tests)
            for step, tests in enumerate(self.tests_by_step)
        )

    def tables(self) -> Operators:
        return self.operators


def _on_the_host(system: System) -> Operators:
    """As operators in float64. A POMDP's act on its beliefs."""
    host = in_float64(system)
    if not isinstance(host, Tables):
        return host
    if host.is_measured:
        raise InputError("a PSR needs finitely many observations and rewards")
    start, transition, emission, first, reward = host.probs.on_host()
    reward = np.ones((1, 1, 1, 1)) if reward is None else reward
    check_size("the operators", *transition.shape, reward.shape[-1], host.observations)
    opening: Any = np.zeros((host.observations + 1, host.states))
    opening[slice(-1, None) if first is None else slice(-1)] = start if first is None else first.T * start
    return Operators(
        rewards=host.rewards,
        horizon=host.horizon,
        discount=host.discount,
        names=host.names._replace(states=None),
        termination=Termination(host.termination.end, host.termination.outcomes),
        opening=opening,
        matrices=np.einsum("kasr,kasu,kauo->karosu", reward, transition, emission),
        totals=np.ones_like(opening[[0] * ((host.horizon or 0) + 1)]),
        highest_reward=host.rewards.by_state.max((1, 2)) + host.rewards.by_observation.max(1),
        shows_first_observation=first is not None,
        has_linear_rewards=True,
    )


def _reachable(system: Any, tolerance: float) -> Operators:
    """Without the directions that no history leads to."""
    roots = [Span(system.opening, [()] * len(system.opening))] + [Span(system.opening[:0], [])] * (
        len(system.totals) - 1
    )
    flat = system.matrices.reshape(len(system.matrices), -1, system.states, system.states)
    bases = [span.echelon() for span in spans(roots, flat, range(flat.shape[1]), tolerance)]
    return _in_basis(
        system, [basis for basis, _ in bases], [np.eye(system.states)[:, pivots] for _, pivots in bases]
    )


def _testable(system: Any, keep_rewards: bool, tolerance: float) -> tuple[Operators, list[Span]]:
    """Without the directions that no test can see. Also the tests that see the others."""
    actions, observations = range(system.actions), range(system.observations)
    levels = [] if system.rewards.values is None else [system.rewards.values.tolist()]
    roots = [Span(total[None], [((),)]) for total in system.totals]
    for step, paid in enumerate(system.rewards.by_state if keep_rewards else ()):
        words = roots[step].words + [(((action, "reward"),),) for action in actions]
        roots[step] = Span(np.vstack([roots[step].rows, paid]), words)
    backward = np.swapaxes(system.matrices, -1, -2).reshape(
        len(system.matrices), -1, system.states, system.states
    )
    tests = spans(
        roots[::-1], backward[::-1], list(itertools.product(actions, *levels, observations)), tolerance
    )[::-1]
    bases = [span.echelon() for span in tests]
    miss = max(
        np.abs(paid - paid[:, pivots] @ basis).max()
        for paid, (basis, pivots) in zip(system.rewards.by_state, bases, strict=False)
    )
    reduced = _in_basis(
        system, [np.eye(system.states)[pivots] for _, pivots in bases], [basis.T for basis, _ in bases]
    )
    is_linear = system.has_linear_rewards and miss <= 10 * tolerance * np.abs(system.rewards.by_state).max()
    return dataclasses.replace(reduced, has_linear_rewards=bool(is_linear)), tests


def _in_basis(system: Operators, backs: list[np.ndarray], forths: list[np.ndarray]) -> Operators:
    """At each step, a state x becomes x @ forth, and one of the result stands for itself @ back."""
    back, forth = _stacked(backs, 1), np.swapaxes(_stacked([each.T for each in forths], 1), 1, 2)
    before, after = back[: len(system.matrices)], forth[-len(system.matrices) :]
    return dataclasses.replace(
        system,
        opening=system.opening @ forth[0],
        matrices=before[:, None, None, None] @ system.matrices @ after[:, None, None, None],
        totals=np.einsum("lds,ls->ld", back, system.totals),
        rewards=dataclasses.replace(
            system.rewards, by_state=np.einsum("kds,kas->kad", before, system.rewards.by_state)
        ),
    )


def _stacked(matrices: list[np.ndarray], axes: int) -> Any:
    """With the first `axes` of each padded to the longest."""
    rank = max(map(len, matrices))
    return np.stack(
        [np.pad(each, [(0, rank - len(each)), (0, (rank - len(each)) * (axes - 1))]) for each in matrices]
    )
