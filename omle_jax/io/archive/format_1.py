"""The migration from format 1, whose records had the names of that release's classes."""

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from omle_jax.agents.estimator import Estimate, Estimator
from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Pending, Round
from omle_jax.agents.setup import Setup
from omle_jax.core.batching import pad
from omle_jax.core.policy import Policy
from omle_jax.core.spec import Spec
from omle_jax.games.learning.joint_estimate import JointEstimate
from omle_jax.inference.tables import system_of
from omle_jax.io.archive.schema import SCHEMAS
from omle_jax.solvers.confidence.operators import OperatorMisfit
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.levels import Levels
from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.problem import family_of
from omle_jax.solvers.fitting.triples import Triples

_KINDS = {
    "POMDP": "pomdp",
    "GaussianPOMDP": "gaussian_pomdp",
    "PSR": "psr",
    "KrausPSR": "kraus_psr",
    "FactoredMDP": "factored_mdp",
    "LinearMDP": "linear_mdp",
    "SparseBandit": "sparse_bandit",
    "Policy": "policy",
    "Episodes": "episodes",
    "Fit": "fit",
    "Run": "run",
    "POMG": "pomg",
    "GameTree": "game_tree",
    "JointPolicy": "joint_policy",
    "Strategy": "strategy",
    "GameRun": "game_run",
    "Names": "names",
    "Distributions": "tables",
    "Gaussians": "gaussians",
    "Operators": "operators",
    "Regions": "regions",
    "Assumptions": "assumptions",
    "Declaration": "spec",
    "Settings": "settings",
    "Round": "round",
    "Seat": "seat",
    "Menu": "menu",
    "TreeShape": "tree",
    "GameSettings": "game_settings",
    "GameRound": "game_round",
    "Recommendation": "recommendation",
    "LeafCounts": "leaf_counts",
    "Codebook": "codebook",
}
_FIELDS = {"known_state_reward": "state_reward", "tests_by_step": "core_tests"}
_OF_A_LEARNER = [
    "Estimate",
    "Generation",
    "Candidate",
    "Lean",
    "ByLikelihood",
    "ByOperators",
    "Pending",
    "JointEstimate",
]


def _renamed(kind: str) -> Callable[..., Any]:
    def build(hoped_reward: object = None, **fields: object) -> object:  # a fit never had one
        return SCHEMAS[kind].build(**{_FIELDS.get(name, name): part for name, part in fields.items()})

    return build


def _learner(
    estimate: SimpleNamespace,
    evidence: SimpleNamespace,
    key_data: Array,
    episodes: int,
    pending: SimpleNamespace | None,
    history: tuple[Round, ...] = (),
    policies: tuple[Policy, ...] = (),
) -> Learner:
    rows = 0 if estimate.data is None else len(estimate.data)
    learner = Learner.of(_setup(estimate), jax.random.wrap_key_data(key_data), max(2 * rows, 1024))
    state = learner.state._replace(is_pending=jnp.array(pending is not None))
    if estimate.found is not None:
        state = learner.agent.record(
            state, pad(estimate.data, learner.agent.capacity, estimate.settings.horizon)
        )
        chosen = estimate.chosen if pending is None or pending.chosen is None else pending.chosen
        state = state._replace(estimate=_with_fit(learner.agent.estimator, state.estimate, estimate, chosen))
    if hasattr(evidence, "triples"):
        state = state._replace(constraint=OperatorMisfit(jax.tree.map(jnp.asarray, evidence.triples)))
    elif state.estimate.forecast is not None:
        state = state._replace(
            estimate=state.estimate._replace(forecast=jnp.asarray(evidence.forecast, float))
        )

    def fits_state(policy: Policy) -> bool:
        return eqx.tree_equal(*(jax.tree.map(np.shape, each) for each in (policy, state.policy))) is True

    for policy, played in zip(policies, history, strict=True):
        policy = policy if fits_state(policy) else state.policy  # which is uniform, as a first round's is
        state = state._replace(last=policy, tried=state.tried.add(policy, jnp.int32(played.episodes)))
    if pending is not None and fits_state(pending.policy):
        state = state._replace(policy=pending.policy)
    asked = None if pending is None else Pending(pending.policy, pending.record)
    return Learner(
        learner.setup, learner.agent, state._replace(episodes=jnp.int32(episodes)), history, policies, asked
    )


def _setup(estimate: SimpleNamespace) -> Setup:
    """A learner that began from `init` kept only the template made of it."""
    template, top = estimate.template, estimate.top_reward
    if estimate.world is not None:
        spec = dataclasses.replace(estimate.world, terminates=template.termination.has_end)
        return Setup(spec, estimate.settings, None)
    system = system_of(template)
    spec = Spec(system.actions, system.observations, dimensions=system.dimensions)
    if top is not None:
        spec = dataclasses.replace(spec, reward_range=(top, top))
        if template.log_reward_noise is None:  # its levels were being learned
            spec = dataclasses.replace(spec, observation_reward=template.reward)
            template = template.with_rewards()
    return Setup(spec, estimate.settings, template)


def _with_fit(estimator: Estimator, new: Estimate, old: SimpleNamespace, chosen: Params) -> Estimate:
    """The same models, with their rewards in today's slots."""
    family = family_of(old.template, Assumptions())

    @eqx.filter_jit
    def carried_over(new: Estimate, *masses: Params) -> Estimate:
        statistics = before = estimator.statistics(new.buffer.episodes)
        if statistics.levels is not None:
            before = statistics._replace(levels=Levels(old.template.reward_values, None))  # type: ignore[arg-type]
        new = new._replace(buffer=new.buffer.settled(), statistics=statistics, fits=jnp.int32(old.updates))
        given = family.given(statistics._replace(levels=None))
        params = jax.vmap(lambda mass: given.carried(mass, before, statistics))(jnp.stack(masses))
        scored = jax.vmap(estimator.problem(new).evaluate)(params[:2])
        fit, merged = (jax.tree.map(lambda leaf, at=at: leaf[at], scored) for at in (0, 1))
        loss = jnp.asarray(old.lean.loss, params.dtype)
        return new._replace(
            fit=fit, merged=Merged(merged, loss), counts=fit.counts, chosen=params[2], leaders=params[3:]
        )

    return carried_over(new, old.found.best.params, old.lean.fit.params, chosen, *old.found.leaders)


def _game_learner(knowledge: Any, pending: Any, **fields: Any) -> Any:
    if isinstance(old := knowledge, SimpleNamespace):
        old.estimate.settings = dataclasses.replace(old.estimate.settings, learner="uniform")
        old.estimate.chosen = (
            old.estimate.chosen if pending is None or pending.chosen is None else pending.chosen
        )
        joint = _learner(old.estimate, old.evidence, fields["key_data"], fields["episodes"], None)
        knowledge = JointEstimate(old.seats, old.shown, old.codebook, joint)
    asked = None if pending is None else Pending(pending.policy, pending.record)
    return SCHEMAS["game_learner"].build(knowledge=knowledge, pending=asked, **fields)


BUILDERS: dict[str, Callable[..., Any]] = {
    **{old: _renamed(new) for old, new in _KINDS.items()},
    **dict.fromkeys(_OF_A_LEARNER, SimpleNamespace),
    "Triples": Triples,
    "Learner": _learner,
    "GameLearner": _game_learner,
}
