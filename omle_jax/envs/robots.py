"""Two benchmarks of planning in which a robot moves on a grid: RockSample and Tag."""

import itertools
import math

import numpy as np
from jaxtyping import PRNGKeyArray
from scipy.sparse import csr_array

from omle_jax.core.draws import generator
from omle_jax.core.errors import InputError, check_count, on_host
from omle_jax.core.limits import MAX_SPARSE_ENTRIES, check_size
from omle_jax.models.pomdp import POMDP
from omle_jax.models.sparse import SparsePOMDP, dense_if_small

DISCOUNT = 0.95
_MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
_HALF_DISTANCE = 20.0  # at which RockSample's sensor has lost half of its edge
# The published instances by size and rocks: the rocks' x and y, and the half distance.
_INSTANCES = {
    (4, 4): ((3, 2, 1, 1), (1, 1, 3, 0), math.log(2)),
    (5, 5): ((2, 0, 3, 2, 4), (4, 4, 3, 2, 1), 4.0),
    (5, 7): ((1, 2, 1, 2, 4, 0, 3), (0, 1, 2, 2, 2, 3, 4), _HALF_DISTANCE),
    (7, 8): ((2, 0, 3, 6, 2, 3, 5, 1), (0, 1, 1, 3, 4, 4, 5, 6), _HALF_DISTANCE),
    (11, 11): ((0, 0, 1, 2, 3, 3, 4, 5, 6, 9, 9), (3, 7, 8, 4, 3, 8, 3, 8, 1, 3, 9), _HALF_DISTANCE),
}


@on_host
def rocksample(size: int, rocks: int, key: PRNGKeyArray | None = None) -> POMDP | SparsePOMDP:
    """RockSample (Smith and Simmons 2004): a rover samples the rocks that a noisy sensor says are good.

    States, actions and observations are in the order of SARSOP's .pomdpx files. It is a `SparsePOMDP` if
    A × S × S is past 2²⁴.

    Args:
        size: the side of the square.
        rocks: how many lie on it.
        key: places them, except in the published instances (4, 4), (5, 5), (5, 7), (7, 8) and (11, 11).
    """
    size = check_count("size", size)
    rocks = check_count("rocks", rocks, 1, min(size**2, 64))
    gone, kinds = size**2, 2**rocks  # the rover's place once it has left, and the ways that rocks can be
    check_size("the transition", rocks + 5, states := (gone + 1) * kinds, limit=MAX_SPARSE_ENTRIES)
    rock_x, rock_y, half_distance = _layout(size, rocks, key)
    place, quality = np.divmod(np.arange(states), kinds)
    (x, y), is_here = np.divmod(place, size), place < gone
    arrivals, paid = np.tile(np.arange(states), (rocks + 5, 1)), np.zeros((rocks + 5, states))
    says_good = np.ones((rocks + 5, states))
    for action, (east, north) in enumerate(_MOVES.values()):
        stays = is_here & (np.minimum(x + east, y + north) >= 0) & (np.maximum(x + east, y + north) < size)
        arrivals[action] = np.where(stays, place + east * size + north, gone) * kinds + quality
        paid[action, is_here & ~stays] = 10 if east > 0 else -100
    arrivals[-1], paid[-1, is_here] = gone * kinds + quality, -100
    for rock, (at_x, at_y) in enumerate(zip(rock_x, rock_y, strict=True)):
        is_good = quality & (bit := kinds >> rock + 1) > 0
        edge = 0.5 ** (1 + np.hypot(x - at_x, y - at_y) / half_distance)
        says_good[4 + rock, is_here] = (0.5 + np.where(is_good, edge, -edge))[is_here]
        on_it = place == at_x * size + at_y
        arrivals[-1, on_it], paid[-1, on_it] = np.flatnonzero(on_it) & ~bit, np.where(is_good, 10, -10)[on_it]
    return dense_if_small(
        (place == size // 2) / kinds,
        [csr_array((np.ones(states), row, np.arange(states + 1)), (states, states)) for row in arrivals],
        np.stack([says_good, 1 - says_good], axis=-1),
        state_reward=paid,
        discount=DISCOUNT,
        action_names=(*_MOVES, *(f"check-{rock}" for rock in range(rocks)), "sample"),
        observation_names=("good", "bad"),
    )


def _layout(
    size: int, rocks: int, key: PRNGKeyArray | None
) -> tuple[tuple[int, ...], tuple[int, ...], float]:
    if (size, rocks) in _INSTANCES:
        return _INSTANCES[size, rocks]
    if key is None:
        published = ", ".join(map(str, _INSTANCES))
        raise InputError(
            f"rocksample({size}, {rocks}) needs a key to place its rocks; these do not: {published}"
        )
    x, y = np.divmod(generator(key).choice(size**2, rocks, replace=False), size)
    return tuple(x), tuple(y), _HALF_DISTANCE


def tag() -> POMDP:
    """Tag (Pineau, Gordon and Thrun 2003): a robot hunts an opponent who flees, unseen until they meet.

    State 30 r + c has the robot in cell r of 29, and the opponent in cell c, or tagged if c is 29.
    """
    cells = [(x, y) for y in range(5) for x in (range(10) if y < 2 else range(5, 8))]
    count, tagged = len(cells), len(cells)
    moves = {name: _MOVES[name] for name in ("north", "south", "east", "west")}

    def moved(cell: int, east: int, north: int) -> int:
        beside = cells[cell][0] + east, cells[cell][1] + north
        return cells.index(beside) if beside in cells else cell

    pair = count, count + 1
    transition, emission, paid = (
        np.zeros((5, *pair, *pair)),
        np.zeros((5, *pair, count + 1)),
        np.zeros((5, *pair)),
    )
    for robot, opponent in itertools.product(range(count), repeat=2):
        flight = np.zeros(count + 1)
        flight[opponent] = 0.2
        for step in moves.values():  # 0.4 away along each axis, and half of that either way if they are level
            lead = np.dot(step, np.subtract(cells[opponent], cells[robot]))
            flight[moved(opponent, *step)] += 0.2 * (1 + np.sign(lead))
        for action, step in enumerate(moves.values()):
            transition[action, robot, opponent, moved(robot, *step)] = flight
        transition[4, robot, opponent, robot, tagged if robot == opponent else opponent] = 1
        paid[4, robot, opponent] = 10 if robot == opponent else -10
    own = np.arange(count)
    transition[:, own, tagged, own, tagged], paid[:4] = 1, -1
    emission[:] = np.eye(*pair)[:, None]
    emission[:4, own, own] = np.eye(count + 1)[-1]
    return POMDP.from_probs(
        np.tile(np.arange(count + 1) < tagged, count) / count**2,
        transition.reshape(5, states := math.prod(pair), states),
        emission.reshape(5, states, -1),
        state_reward=paid.reshape(5, states),
        discount=DISCOUNT,
        action_names=(*moves, "tag"),
        observation_names=(*(f"cell-{cell}" for cell in own), "opponent"),
    )
