"""The facts that the command reports of each kind of object."""

import math
from typing import Any

import numpy as np

from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Run
from omle_jax.cli.facts import Facts, of_revealing
from omle_jax.cli.games import of_game, of_joint_policy
from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import Names
from omle_jax.core.policy import Policy
from omle_jax.games.forms.policies import JointPolicy, Strategy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.tree import GameTree
from omle_jax.games.learning.learner import GameLearner
from omle_jax.games.learning.records import GameRun
from omle_jax.inference.measured import with_gaps
from omle_jax.inference.tables import Model, System, Tables, built, system_of, tables_of
from omle_jax.models.pomdp import POMDP
from omle_jax.models.psr import PSR
from omle_jax.solvers.fitting.comparison import Comparison
from omle_jax.solvers.fitting.fit import Fit


def describe(found: Any) -> Facts:
    match found:
        case Policy():
            sizes = {"actions": found.actions, "observations": found.observations, "horizon": found.horizon}
            if found.dimensions is not None:
                sizes |= {"observations": None, "dimensions": found.dimensions, "regions": found.observations}
            graph = {"discount": found.discount, "nodes_per_step": found.action_probs.shape[1]}
            return {"kind": "policy"} | sizes | graph | _labels(found.names)
        case Episodes():
            return _of_log(found)
        case Fit():
            return _of_model(found.model) | of_fit(found) | {"kind": "fit"}
        case POMG() | GameTree():
            return of_game(found)
        case JointPolicy():
            return of_joint_policy(found)
        case Strategy():
            return {"kind": "strategy", "actions": found.probs.shape[1], "observations": len(found.probs)}
        case GameLearner():
            return {"kind": "learner", "episodes": found.episodes, "rounds": len(found.history)}
        case Run() | GameRun():
            played = sum(each.episodes for each in found.history)
            return describe(found.model) | {"kind": "run", "episodes": played, "rounds": len(found.history)}
        case Learner():
            tables = system_of(found.agent.estimator.family.template)
            progress = {"episodes": found.episodes, "rounds": len(found.history)}
            return {"kind": "learner"} | _sizes(tables) | progress | _labels(tables.names)
    return _of_model(found)


def of_fit(fit: Fit) -> Facts:
    system = system_of(fit.model)
    return _sizes(system) | {
        "states": system.states - len(system.termination.states) if isinstance(system, Tables) else None,
        "log_likelihood": fit.log_likelihood,
        "converged": fit.converged,
        "parameters": fit.parameters,
        "bic": fit.bic,
        "revealing": None if math.isnan(fit.revealing) else fit.revealing,
        "notes": list(fit.notes),
    }


def of_comparison(comparison: Comparison) -> Facts:
    rows = [
        of_fit(fit) | {"held_out": comparison.held_out.get(size), "states": size}
        for size, fit in comparison.fits.items()
    ]
    return {"states_by_bic": comparison.by_bic, "states_by_held_out": comparison.by_held_out, "fits": rows}


def _sizes(system: System) -> Facts:
    sizes = {"states": system.states, "actions": system.actions, "observations": system.observations}
    if system.dimensions is None:
        return sizes
    return sizes | {
        "observations": None,
        "dimensions": system.dimensions,
        "components": system.observations - system.termination.has_end,
    }


def _of_model(model: Model) -> Facts:
    if not isinstance(model := built(model), POMDP):
        system = (psr := model if isinstance(model, PSR) else PSR.from_pomdp(model)).operators
        own = {
            "states": None,
            "rank": psr.rank,
            "horizon": system.horizon,
            "linear_rewards": psr.has_linear_rewards,
        }
        return {"kind": "psr"} | _sizes(system) | own | _labels(system.names)
    return {
        "kind": "model",
        **_sizes(tables_of(model)),
        "horizon": model.horizon,
        **of_revealing(tables_of(model)),
        "stationary": model.stationary,
        "emits_by_action": model.emits_by_action,
    } | _labels(model.names if model.density is None else model.names._replace(observations=None))


def _of_log(data: Episodes) -> Facts:
    seen, taken, weights = (np.asarray(field) for field in (data.symbols, data.actions, data.weights))
    steps = np.count_nonzero(taken >= 0) + np.count_nonzero(seen[:, 0] >= 0)
    return {
        "kind": "log",
        "episodes": len(data),
        "steps": int(steps),
        "actions": int(taken.max(initial=0)) + 1,
        "observations": None if data.dimensions else int(seen.max(initial=0)) + 1,
        "dimensions": data.dimensions,
        "horizon": data.horizon,
        "missing_observations": int(steps - np.count_nonzero(seen >= 0)),
        "observations_with_gaps": data.dimensions and int(with_gaps(data).sum()),
        "total_weight": float(weights.sum()),
        "terminated": int(np.count_nonzero(data.terminated)),
        "rewards": data.rewards is not None,
    } | _labels(data.names)


def _labels(names: Names) -> Facts:
    return {f"{kind[:-1]}_names": labels for kind, labels in names._asdict().items() if labels is not None}
