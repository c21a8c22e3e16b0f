"""What `plan`, `evaluate` and `inspect` report of games."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from omle_jax.cli.facts import Facts, of_revealing
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.pomg import POMG
from omle_jax.games.forms.tree import CHANCE, GameTree
from omle_jax.games.known import GamePlan, equilibrium_gap, game_values
from omle_jax.games.solving.equilibrium import interests_in
from omle_jax.games.solving.strategic import NOTIONS
from omle_jax.inference.tables import tables_of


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
