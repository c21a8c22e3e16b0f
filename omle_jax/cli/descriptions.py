"""The facts that the command reports of each kind of object."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from omle_jax.agents.auto import AutoLearner
from omle_jax.agents.learner import Learner
from omle_jax.agents.records import Run
from omle_jax.core.defaults import AUTO
from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import Names
from omle_jax.core.policy import Policy
from omle_jax.core.ragged import in_pieces
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.policies import JointPolicy, Strategy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.tree import CHANCE, GameTree
from omle_jax.games.known import GamePlan, equilibrium_gap, game_values
from omle_jax.games.learning.learner import GameLearner
from omle_jax.games.learning.records import GameRun
from omle_jax.games.solving.equilibrium import interests_in
from omle_jax.games.solving.strategic import NOTIONS
from omle_jax.inference.measured import with_gaps
from omle_jax.inference.tables import Model, System, Tables, built, system_of, tables_of
from omle_jax.models.confusion import by_steps
from omle_jax.models.pomdp import POMDP
from omle_jax.models.psr import PSR
from omle_jax.models.sparse import SparsePOMDP
from omle_jax.planning.controller import Controller
from omle_jax.planning.result import Plan
from omle_jax.solvers.fitting.comparison import Comparison
from omle_jax.solvers.fitting.fit import Fit

Facts = dict[str, Any]


def describe(found: Any) -> Facts:
    match found:
        case Policy():
            sizes = {"actions": found.actions, "observations": found.observations, "horizon": found.horizon}
            if found.dimensions is not None:
                sizes |= {"observations": None, "dimensions": found.dimensions, "regions": found.observations}
            nodes = "nodes" if found.is_endless else "nodes_per_step"
            graph = {"discount": found.discount, nodes: found.action_probs.shape[1]}
            return {"kind": "policy"} | sizes | graph | _labels(found.names)
        case Controller():
            return describe(found.policy_graph()) | {"kind": "controller"}
        case Plan():
            bounds = {"value": float(found.value), "upper_bound": float(found.upper_bound)}
            return describe(found.policy) | {"kind": "plan"} | bounds
        case Episodes():
            return _of_log(found)
        case Fit():
            return _of_model(found.model) | of_fit(found) | {"kind": "fit"}
        case SparsePOMDP():
            return _of_sparse(found)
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
        case AutoLearner():
            spec = found.spec
            form = {"states": AUTO, "actions": spec.actions, "observations": spec.observations}
            progress = {"episodes": found.episodes, "rounds": len(found.history)}
            return {"kind": "learner"} | form | progress | _labels(spec.names._replace(states=None))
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
        "discount": model.discount,
        **of_revealing(tables_of(model)),
        "stationary": model.stationary,
        "emits_by_action": model.emits_by_action,
    } | _labels(model.names if model.density is None else model.names._replace(observations=None))


def _of_sparse(model: SparsePOMDP) -> Facts:
    return {
        "kind": "sparse model",
        **_sizes(system_of(model)),
        "horizon": None,
        "discount": model.discount,
        "transitions": int(np.count_nonzero(np.asarray(model.arrival_probs))),
        "most_next_states": model.arrivals.shape[-1],
    } | _labels(model.names)


def _of_log(data: Episodes) -> Facts:
    pieces = in_pieces(data)
    seen, taken, weights = (np.asarray(field) for field in (pieces.symbols, pieces.actions, data.weights))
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
        "observations_with_gaps": data.dimensions and int(with_gaps(pieces).sum()),
        "total_weight": float(weights.sum()),
        "terminated": int(np.count_nonzero(data.terminated)),
        "rewards": pieces.rewards is not None,
    } | _labels(data.names)


def _labels(names: Names) -> Facts:
    found: Facts = {
        f"{kind[:-1]}_names": labels for kind, labels in zip(names._fields, names[:4], strict=False)
    }
    found["column_kinds"] = names.variables and [
        x if isinstance(x, str) else "labels" for x in names.variables.kinds
    ]
    found["covariate_names"] = names.covariates and names.covariates.names
    return {name: labels for name, labels in found.items() if labels is not None}


def of_game(game: Game) -> Facts:
    heading = {"kind": "game", "players": game.players, "player_names": game.player_names}
    interests = {"interests": interests_in(game).name.lower().replace("_", "-")}
    return heading | interests | (_of_pomg(game) if isinstance(game, POMG) else _of_tree(game))


def of_plan(found: GamePlan, notion: str) -> Facts:
    return _values(found.values) | {
        "upper_bound": found.upper_bound,
        "equilibrium": notion,
        "equilibrium_gap": found.equilibrium_gap,
    }


def of_policy(game: Game, policy: Any) -> Facts:
    return _values(game_values(game, policy).tolist()) | {
        f"{notion}_gap": equilibrium_gap(game, policy, notion) for notion in NOTIONS
    }


def of_joint_policy(policy: JointPolicy) -> Facts:
    return {
        "kind": "joint policy",
        "players": policy.players,
        "draws": len(policy.weights),
        "policies_by_player": list(map(len, policy.pools)),
    }


def _values(each: Sequence[float]) -> Facts:
    return {"value": each[0], "values": list(each)}


def _of_pomg(game: POMG) -> Facts:
    return {
        "states": game.states,
        "actions": game.joint.actions,
        "observations": game.joint.observations,
        "actions_by_player": game.actions,
        "observations_by_player": game.observations,
        "horizon": game.horizon,
        **of_revealing(tables_of(game.joint)),
        "state_names": game.joint.names.states,
    }


def _of_tree(game: GameTree) -> Facts:
    """Its state is the node, which the joint history shows."""
    tree = game.tree
    infosets = [len(menu.infosets) for menu in tree.menus]
    return {
        "states": len(tree.parent),
        "actions": max(int(menu.counts.max(initial=0)) for menu in tree.menus),
        "observations": sum(infosets),
        "information_sets_by_player": infosets,
        "chance_nodes": int(np.sum(tree.mover == CHANCE)),
        "leaves": len(tree.leaves),
        "depth": len(tree.levels) - 1,
        "payoff_range": [float(game.payoffs.min()), float(game.payoffs.max())],
        "revealing": 1.0,
    }


def of_revealing(tables: Tables) -> Facts:
    steps = list(by_steps(tables))
    return {
        "revealing": steps[0].sigma,
        "least_revealing_m": next((each.m for each in steps if each.sigma > 0), None),
        "by_m": [each._asdict() for each in steps],
    }
