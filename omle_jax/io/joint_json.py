"""A joint policy as JSON, and reading any kind of policy back."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from omle_jax.core.errors import InputError, check_distributions
from omle_jax.core.policy import Policy
from omle_jax.games.forms.policies import JointPolicy, Menu, Strategy
from omle_jax.io.controller_json import CONTROLLER_FORMAT, controller_from_json
from omle_jax.io.files import read_text
from omle_jax.io.policy_json import (
    ENDLESS_FORMAT,
    FORMAT,
    VERSION,
    Heading,
    format_of,
    policy_from_json,
    policy_json,
)
from omle_jax.planning.controller import Controller

_JOINT_FORMAT = "omle-jax joint policy"


class _Draw(msgspec.Struct):
    probability: float
    policies: list[int]


class _Document(Heading, omit_defaults=True):
    draws: list[_Draw]
    players: list[list[msgspec.Raw]]
    reach: list[list[list[float]]] | None = None  # of strategies, without which they cannot be mixed


def joint_json(policy: JointPolicy) -> bytes:
    def encoded(own: Any) -> msgspec.Raw:
        return msgspec.Raw(msgspec.json.encode(own.table) if is_tree else policy_json(own).strip())

    is_tree = isinstance(policy.pools[0][0], Strategy)
    document = _Document(
        _JOINT_FORMAT,
        VERSION,
        list(map(_Draw, policy.weights.tolist(), policy.profiles.tolist())),
        [list(map(encoded, pool)) for pool in policy.pools],
        [[own.reach.tolist() for own in pool] for pool in policy.pools] if is_tree else None,
    )
    return msgspec.json.encode(document) + b"\n"


def read_json(path: str | Path) -> Policy | Controller | JointPolicy:
    text = read_text(path)
    try:
        if (
            kind := format_of(text, FORMAT, ENDLESS_FORMAT, CONTROLLER_FORMAT, _JOINT_FORMAT)
        ) == CONTROLLER_FORMAT:
            return controller_from_json(text)
        if kind != _JOINT_FORMAT:
            return policy_from_json(text)
        return _joint_policy(msgspec.json.decode(text, type=_Document))
    except (msgspec.DecodeError, InputError) as error:
        raise InputError(f"{path}: this is not a whole policy: {error}") from None


def _joint_policy(document: _Document) -> JointPolicy:
    sizes = list(map(len, document.players))
    for draw in document.draws:
        fits = [0 <= at < size for at, size in zip(draw.policies, sizes, strict=False)]
        if not (sizes and len(draw.policies) == len(sizes) and all(fits)):
            raise InputError(f"the draw {draw.policies} is not a position in each player's list")
    if not document.draws:
        raise InputError("it has no draws")
    pools: tuple[tuple[Any, ...], ...]
    if document.reach is None:
        pools = tuple(tuple(map(policy_from_json, pool)) for pool in document.players)
    elif list(map(len, document.reach)) == sizes:
        pairs = zip(document.players, document.reach, strict=True)
        pools = tuple(tuple(map(_strategy, pool, reach)) for pool, reach in pairs)
    else:
        raise InputError("reach must have a list for each strategy")
    weights = check_distributions("draws", np.array([draw.probability for draw in document.draws]))
    return JointPolicy(pools, np.array([draw.policies for draw in document.draws]), weights)


def _strategy(text: msgspec.Raw, reach: list[float]) -> Strategy:
    table = msgspec.json.decode(text, type=dict[str, dict[str, float]])
    if len(reach) != len(table) or not all(table.values()):
        raise InputError("each information set needs its reach and its actions")
    probs = np.zeros((len(table), max(map(len, table.values()), default=1)))
    for row, shares in zip(probs, table.values(), strict=True):
        row[: len(shares)] = check_distributions("a strategy", np.array(list(shares.values())))
    return Strategy(probs, np.array(reach), Menu(tuple(table), tuple(map(tuple, table.values()))))
