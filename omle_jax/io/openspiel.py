"""OpenSpiel's games as game trees, and our policies as OpenSpiel's."""

from typing import Any

import numpy as np

from omle_jax.core.errors import InputError, imported, suggest
from omle_jax.core.limits import MAX_TREE_NODES
from omle_jax.games.forms.play import check_players
from omle_jax.games.forms.policies import JointPolicy, Strategy, as_joint
from omle_jax.games.forms.tree import GameTree
from omle_jax.games.forms.tree_builder import TreeBuilder

_PROBES, _PROBED_NODES = 200, 20_000
_MARGIN = 1.5  # by which the estimate may pass the limit before the nodes are not even counted


def from_openspiel(game: Any) -> GameTree:
    """An OpenSpiel game, or its name such as "kuhn_poker(players=3)", as a tree.

    Information sets and actions have OpenSpiel's strings as labels. Simultaneous moves become hidden turns.
    """
    game = _in_turns(game)
    kind = game.get_type()
    try:
        if kind.chance_mode.name == "SAMPLED_STOCHASTIC" or kind.dynamics.name != "SEQUENTIAL":
            raise InputError("it does not list the outcomes of its moves, so it has no tree")
        _check_size(game)
        if not kind.provides_information_state_string and kind.information.name != "PERFECT_INFORMATION":
            raise InputError("it has no information states, so perfect recall cannot be assured")
        return _tree(game)
    except InputError as error:
        raise InputError(f"{game}: {error}") from None


def to_openspiel(policy: JointPolicy | list[Strategy], game: Any) -> Any:
    """The `TabularPolicy` of that game, or name, in which each player follows its own part of `policy`.

    For a correlated policy's draws, convert `policy.members(profile)` for each of its `profiles`.
    """
    game, joint = _in_turns(game), as_joint(policy)
    check_players(joint, game.num_players())
    if not all(isinstance(pool[0], Strategy) for pool in joint.pools):
        raise InputError("only a policy for a game tree can be exported to OpenSpiel")
    if not game.get_type().provides_information_state_string:
        raise InputError(
            f"{game} has no information states, so a TabularPolicy cannot tell its histories apart"
        )
    tabular = imported("open_spiel.python.policy", "openspiel").TabularPolicy(game)
    tables = [joint.of(player).table for player in range(joint.players)]
    for state in tabular.states:
        row, legal = tables[state.current_player()].get(_infoset(game, state), {}), state.legal_actions()
        if len(row) != len(legal):
            raise InputError(
                f"the policy is not for {game}: it has no information set {_infoset(game, state)!r}"
            )
        tabular.action_probability_array[tabular.state_index(state), legal] = list(row.values())
    return tabular


def _in_turns(game: Any) -> Any:
    pyspiel = imported("pyspiel", "openspiel")
    if isinstance(game, str):
        if game.startswith("python_"):
            imported("open_spiel.python.games", "openspiel")  # which registers them
        if (name := game.partition("(")[0]) not in pyspiel.registered_names():
            raise InputError(f"OpenSpiel has no game '{name}'; {suggest(name, pyspiel.registered_names())}")
        try:
            game = pyspiel.load_game(game)
        except (pyspiel.SpielError, ValueError, IndexError) as error:
            raise InputError(f"OpenSpiel cannot load '{game}': {error}") from None
    if not isinstance(game, pyspiel.Game):
        raise InputError(f"expected an OpenSpiel game or its name, not {type(game).__name__}")
    return pyspiel.convert_to_turn_based(game) if game.get_type().dynamics.name == "SIMULTANEOUS" else game


def _check_size(game: Any) -> None:
    """Knuth's estimate: along a random path, each level is taken to be as bushy as the node passed."""
    sizes: list[float] = []
    rng, steps = np.random.default_rng(0), 0
    while len(sizes) < _PROBES and steps < _PROBED_NODES:
        state, level, size = game.new_initial_state(), 1.0, 1.0
        while not state.is_terminal() and size < MAX_TREE_NODES**2 and (steps := steps + 1) < _PROBED_NODES:
            level *= len(actions := state.legal_actions())
            size += level
            state.apply_action(actions[rng.integers(len(actions))])
        sizes.append(size)
    if (nodes := np.mean(sizes)) > _MARGIN * MAX_TREE_NODES:
        count = f"over {MAX_TREE_NODES**2:.0e}" if nodes >= MAX_TREE_NODES**2 else f"about {nodes:.1e}"
        raise InputError(f"the game has {count} nodes; the limit is {MAX_TREE_NODES:,}")


def _infoset(game: Any, state: Any) -> str:
    if game.get_type().provides_information_state_string:
        return state.information_state_string()
    return state.history_str()


def _tree(game: Any) -> GameTree:
    builder, waiting = TreeBuilder(list(map(str, range(game.num_players())))), [game.new_initial_state()]
    while waiting:
        if (state := waiting.pop()).is_terminal():
            builder.pay(state.returns())
            builder.leaf()
            continue
        if state.is_chance_node():
            actions, probs = zip(*state.chance_outcomes(), strict=True)
            builder.chance(probs)
        else:
            actions, label = state.legal_actions(), _infoset(game, state)
            builder.decision(state.current_player(), label, label, list(map(state.action_to_string, actions)))
        waiting += map(state.child, reversed(actions))
    return builder.game()
