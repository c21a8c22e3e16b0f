"""What a user should know before trusting a fitted model."""

import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import END, or_numbers
from omle_jax.core.matching import matched
from omle_jax.core.termination import last_vectors_in
from omle_jax.inference.tables import Distributions, Model, built, system_of
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.parts import spans_of
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.assumptions import TABLE_NAMES
from omle_jax.solvers.families.levels import nearest_level
from omle_jax.solvers.families.measured import Measured
from omle_jax.solvers.families.normals import Normals
from omle_jax.solvers.families.rewards import unexplained_rewards

UNCONVERGED = "the fit was still gaining when it stopped; more states than the data can tell apart do that"
_LEAST_SUPPORT = 0.5  # expected visits
_ROWS_NAMED = 8
_AT_FLOOR = 1.5  # times the floor
_REWARD_TOLERANCE = 0.01  # as a share of the rewards' spread


def unsupported_rows(model: POMDP, counts: Distributions, free: Distributions) -> tuple[str, ...]:
    states = or_numbers(model.names.states, model.states)
    actions = or_numbers(model.names.actions, model.actions)

    def named(table: str, row: list[int]) -> str:
        by_action = table in ("transition", "reward_probs") or (table == "emission" and model.emits_by_action)
        labels = ([actions[row[-2]]] if by_action else []) + [states[state] for state in row[-1:]]
        return f"{table}[{', '.join([*map(str, row[: len(row) - len(labels)]), *labels])}]"

    notes = []
    for table, count, cells in zip(TABLE_NAMES, counts, free, strict=True):
        if count is None:
            continue
        rows = np.argwhere((np.count_nonzero(cells, axis=-1) > 1) & (count.sum(-1) < _LEAST_SUPPORT)).tolist()
        if rows:
            listed = ", ".join(named(table, row) for row in rows[:_ROWS_NAMED])
            more = f" and {len(rows) - _ROWS_NAMED} more" if len(rows) > _ROWS_NAMED else ""
            notes.append(f"unsupported by the data, which never visit them: {listed}{more}")
    return tuple(notes)


def floored_variances(model: POMDP, family: Measured, data: Episodes) -> tuple[str, ...]:
    """Where the likelihood would grow without bound, if the variances could shrink."""
    notes = []
    points = np.asarray(data.observations).reshape(data.symbols.size, -1)
    columns, blocks = (
        or_numbers(model.names.columns, points.shape[1]),
        getattr(family.shown, "blocks", [family.shown]),
    )
    for (span, part), block in zip(spans_of(model.density), blocks, strict=False):
        if not isinstance(block, Normals):
            continue
        is_floored = np.exp(2 * np.asarray(part.log_scales)) < _AT_FLOOR * block.floors_at(part.means)
        for column, values, floored in zip(columns[span], points.T[span], is_floored.T, strict=True):
            if len(np.unique(values[~np.isnan(values)])) < 2:
                notes.append(
                    f"column {column!r} never varies, so it only shifts the likelihood: leave it out"
                )
            elif floored.any():
                notes.append(
                    f"in column {column!r}, density {floored.argmax()} has its variance at the floor, which"
                    " the likelihood then depends on. Look for repeated values, a lone outlier"
                    " or a column that others determine, or else lower variance_floor."
                )
    if family.paid is not None and np.any(
        np.asarray(model.reward_noise) ** 2
        < _AT_FLOOR * family.paid.floors_at(np.asarray(model.state_reward).reshape(-1, 1))
    ):
        notes.append(
            "the rewards' noise is at its floor: they take few values, so fit without normal_rewards"
        )
    return tuple(notes)


def disagreements(model: Model, data: Episodes) -> tuple[str, ...]:
    """What the episodes say that the model has no way to hold."""
    own, system, notes = built(model), system_of(model), []
    if np.any(np.asarray(data.terminated)) and not system.termination.has_end:
        notes.append(f"terminated episodes were fitted as if cut off: the model has no observation '{END}'")
    elif not system.termination.closing and (unused := last_vectors_in(data)):
        notes.append(
            f"the observations in the last rows of {unused:,} terminated episodes do not count, as init has"
            " no closing states to show them: to use them, give states= in its place"
        )
    if data.rewards is None and system.rewards.is_evidence:
        notes.append(
            "the episodes have no rewards, so the model keeps those that it was given."
            " If the log has a column of them, name it with --reward NAME, or reward= in Python"
        )
    if data.rewards is not None and own.has_rewards and np.any(np.asarray(data.actions) >= 0):
        placed = matched(data, system)
        paid, weights = unexplained_rewards(placed, own.reward)
        miss = _mean_miss(own, paid, weights / max(weights.sum(), 1e-30))
        given = np.asarray(data.rewards, float)[np.asarray(data.actions) >= 0]
        if miss > _REWARD_TOLERANCE * np.abs(given - np.median(given)).mean() + 1e-6 * np.abs(given).max():
            notes.append(
                f"the episodes' rewards lie {miss:.3g} a step from what the model can pay, and values follow"
                " the model"
            )
    return tuple(notes)


def _mean_miss(model: POMDP | KrausPSR, paid: np.ndarray, shares: np.ndarray) -> float:
    """A level or a state's reward is a mean, so there only the misses that do not cancel count."""
    if model.reward_values is not None:
        levels = np.asarray(model.reward_values)
        if isinstance(model, POMDP) and model.interpolates_rewards:
            return abs(shares @ (paid - paid.clip(levels.min(), levels.max())))
        return abs(shares @ (paid - levels[nearest_level(levels, paid)]))
    if isinstance(model, KrausPSR) or model.known_state_reward is None:
        return shares @ np.abs(paid)
    means = np.asarray(model.known_state_reward)
    return abs(shares @ paid - np.clip(shares @ paid, means.min(), means.max()))


def first_reward_notes(model: POMDP) -> tuple[str, ...]:
    """For a table of rewards that was read off the episodes."""
    if model.reward is None or not (offset := float(system_of(model).start_reward())):
        return ()
    return (
        f"rewards follow the observations, so every value counts the first observation's too: {offset:.3g} on"
        " average, which no action was paid",
    )
