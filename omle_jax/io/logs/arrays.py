"""From a row for each step to the steps of episodes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from omle_jax.core.labels import Labels, Names
from omle_jax.core.row_index import RowIndex
from omle_jax.core.steps import Steps
from omle_jax.io.logs.cells import Rows
from omle_jax.io.logs.header import COVARIATE, PART
from omle_jax.io.logs.labels import labelled, markers, refuse_ids, refuse_markers
from omle_jax.io.logs.numbers import (
    flags,
    in_plain_digits,
    is_written_number,
    may_hold_pairs,
    numbers,
    within_limit,
)
from omle_jax.io.logs.observations import observations
from omle_jax.io.logs.options import CHOICES, ROLES, Options, spelled
from omle_jax.io.logs.steps import in_order
from omle_jax.io.logs.variables import covariates

_ORDERS = (
    f"If each action was taken before its row's observation, say {spelled('order', 'action-first')}."
    f" If after it, say {spelled('order', 'observation-first')}."
)


def episodes_of(rows: Rows, options: Options) -> tuple[Steps, Names, RowIndex]:
    """The episodes in order of their ids, with their labels and their places in the log."""
    rows, episode, step, is_panel = in_order(rows, options)
    if is_panel:  # so that any part of it reads back as one
        options = options._replace(spacing=options.spacing or 1)
    columns, origin = rows.columns, rows.origin
    is_first = np.append(True, episode[1:] != episode[:-1])
    is_last = np.roll(is_first, -1)
    seen, names = observations(rows, options)
    taken, action_labels = _actions(rows, is_first, is_last, options)
    if not action_labels:
        sees_first = options.order == "observation-first" and "reward" in columns
        taken = -((step == 0) & (not sees_first)).astype(np.int32)
    else:
        sees_first = _sees_first(rows, taken >= 0, is_first, is_last, options)
    acts = taken >= 0

    # Action t comes before observation t, and no action before observation 0.
    seen_at = step if sees_first else step + (acts & (step == 0))[is_first][episode]
    taken_at = seen_at + acts if sees_first else seen_at
    sizes = taken_at[is_last] + 1
    firsts = (sizes.cumsum() - sizes).astype(np.int32)[episode]

    def laid_out(values: np.ndarray, empty: float) -> np.ndarray:
        if len(values) == sizes.sum():
            return values
        table = np.full((sizes.sum(), *values.shape[1:]), empty, values.dtype)
        table[firsts + seen_at] = values
        return table

    def by_action(values: np.ndarray) -> np.ndarray:
        return np.roll(laid_out(values, 0), 1) if sees_first else laid_out(values, 0)

    arrays: dict[str, Any] = dict.fromkeys(Steps._fields) | {
        "observations": laid_out(seen, np.nan if names.columns else -1),
        "actions": by_action(taken),
        "lengths": sizes - 1,
    }
    if options.covariates:
        values, variables = covariates(rows.numbered(COVARIATE), rows, options)
        # A step without a row keeps the values before it, or if it comes first takes the first row's.
        row = laid_out(np.arange(len(values)), -1)
        row[firsts[is_first]] = np.flatnonzero(is_first)
        arrays["covariates"], names = values[np.maximum.accumulate(row)], names._replace(covariates=variables)
    if (paid := _amounts(rows, "reward", options)) is not None:
        columns["reward"].refuse(
            acts & np.isnan(paid), origin, "an action needs its reward, which is 0 if nothing was paid"
        )
        if sees_first:
            complaint = "this row has no action, and a reward belongs in the row of the action that earned it"
            columns["reward"].refuse(~acts & (np.abs(paid) > 0), origin, complaint)
        arrays["rewards"] = by_action(paid)
    if (weights := _amounts(rows, "weight", options)) is not None:
        hint = f". If it does not count identical episodes, say {spelled('weight', None)}"
        columns["weight"].refuse(~(weights >= 0), origin, f"a weight is a number from 0, on every row{hint}")
        columns["weight"].refuse(
            weights != weights[is_first][episode], origin, f"an episode has one weight on all its rows{hint}"
        )
        arrays["weights"] = weights[is_first]
    if "terminated" in columns:
        ended = flags(columns["terminated"], origin, options)
        # The last action's row may say so, though the last observation has a row of its own.
        may_end = is_last | (np.roll(~acts, -1) & sees_first)
        columns["terminated"].refuse(ended & ~may_end, origin, "the episode has further rows")
        arrays["terminated"] = np.isin(np.arange(len(sizes)), episode[ended])
    index = RowIndex(
        _keywords(rows, options, names, sees_first), None, None, np.bincount(episode), seen_at, origin.numbers
    )
    if (ids := columns.get("episode")) is not None:
        index = replace(index, ids=ids.values(origin).take(ids.codes[is_first]))
    if (steps := columns.get("step")) is not None:
        index = replace(index, steps=pa.DictionaryArray.from_arrays(steps.codes, steps.values(origin)))
    return Steps(**arrays), names._replace(actions=action_labels or None), index


def _keywords(rows: Rows, options: Options, names: Names, sees_first: bool) -> dict[str, Any]:
    """What `to_frame` needs to give the log's own layout."""
    found: dict[str, Any] = {
        role: rows.columns[role].name if role in rows.columns else None
        for role in ROLES
        if role != "observation"
    }
    observed = [column.name for column in rows.numbered(PART)]
    if not names.variables:
        found |= {"numeric": observed} if names.columns else {"labels": [", ".join(observed)]}
    return found | {
        "order": CHOICES["order"][sees_first],
        "gaps": options.gaps,
        "spacing": options.spacing,
        "dates": options.dates,
    }


def _amounts(rows: Rows, role: str, options: Options) -> np.ndarray | None:
    if (column := rows.columns.get(role)) is None or np.isnan(values := numbers(column, rows, options)).all():
        return None
    return within_limit(values, column, rows.origin)


def _actions(
    rows: Rows, is_first: np.ndarray, is_last: np.ndarray, options: Options
) -> tuple[np.ndarray, Labels]:
    if (column := rows.columns.get("action")) is None:
        return np.zeros(0, np.int32), ()
    column = column.without(options.missing or ())
    if len(column.without(markers(column)).texts) == 0:
        return np.zeros(0, np.int32), ()
    # A marker is a gap if it stands only where an action may be lacking.
    for marker in column.among(markers(column)):
        held = column.holds([marker])
        if not (held & ~is_first).any() or not (held & ~is_last).any():
            column = column.without([marker])
        elif options.missing is None:
            refuse_markers(column, held & ~is_first, rows.origin, "If it is a gap, give the step its action.")
    refuse_ids(column, rows.origin, "Cut it into bins")
    if are_numbers := bool(is_written_number(column).all()) and not may_hold_pairs(
        column, rows.origin, options
    ):
        column = in_plain_digits(column, rows, options)
    return labelled(column, rows.origin, options.case, are_numbers)


def _sees_first(
    rows: Rows, acts: np.ndarray, is_first: np.ndarray, is_last: np.ndarray, options: Options
) -> bool:
    """Whether a row's observation came before its action."""
    column, roles, order = rows.columns["action"], list(rows.columns), options.order
    longer = ~(is_first & is_last)
    opens, closes = acts[is_first & longer], acts[is_last & longer]
    is_hinted = rows.has_next_observation or roles.index(f"{PART}0") < roles.index("action")
    if order is None and is_hinted and len(opens) and opens.all() and not closes.any():
        order = "observation-first"
    if order is None and is_hinted and (opens if len(opens) else acts).mean() > 0.5:
        raise rows.origin.error(
            int(acts.argmax()), f"the order of the observation and the action in a row is in doubt. {_ORDERS}"
        )
    if order == "observation-first":
        complaint = "only an episode's last row may lack one. Give doing nothing a label"
        column.refuse(~acts & ~is_last, rows.origin, complaint)
        return True
    column.refuse(
        ~acts & ~is_first,
        rows.origin,
        "only an episode's first row may lack one, as a row holds an action and the observation that"
        f" follows it. If yours holds the one before it, say {spelled('order', 'observation-first')}",
    )
    return False
