"""Episodes as a table with a row for each step, which reads back as the same episodes."""

import re
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import Labels, are_integers
from omle_jax.core.ragged import groups_of, step_after_step
from omle_jax.core.variables import COUNT, MEASUREMENT, Variables, measurements
from omle_jax.io.logs.numbers import NUMBER
from omle_jax.io.logs.options import KEYWORDS_ENTRY, folded, keywords_for


class Layout(NamedTuple):
    """The rows of a table: a log's own, in its order, or else one for each step."""

    episodes: np.ndarray
    times: np.ndarray  # the t of each row's o_t
    places: np.ndarray  # of that, among all the o_t of all the episodes
    keys: dict[str, pa.Array]  # the columns of ids and of steps

    @classmethod
    def of(cls, data: Episodes, first: int = 0) -> "Layout":
        """Episodes that came from no log begin at o_`first`."""
        index, sizes = data.index, np.asarray(data.lengths) + 1
        offsets = sizes.cumsum() - sizes
        episodes = np.repeat(np.arange(len(data)), index.counts if index else sizes)
        if not index:
            places = np.flatnonzero(np.arange(len(episodes)) - offsets[episodes] >= first)
            times = places - offsets[episodes := episodes[places]]
            return cls(
                episodes, times, places, {"episode": pa.array(episodes), "step": pa.array(times - first)}
            )
        order = np.argsort(index.lines, kind="stable")
        episodes, times, keys = episodes[order], index.times[order], {}
        if index.ids is not None:
            keys[index.keywords["episode"]] = index.ids.take(episodes)
        if index.steps is not None:
            keys[index.keywords["step"]] = index.steps.take(order).dictionary_decode()
        return cls(episodes, times, offsets[episodes] + times, keys)

    def take(self, rows: np.ndarray) -> "Layout":
        keys = {name: column.take(rows) for name, column in self.keys.items()}
        return Layout(self.episodes[rows], self.times[rows], self.places[rows], keys)


def as_table(data: Episodes, layout: Layout | None = None) -> pa.Table:
    """Its metadata hold the keywords that read it back."""
    seen, taken, paid, covariates = step_after_step(_by_step, data)
    lengths, weights, ended = (np.asarray(each) for each in (data.lengths, data.weights, data.terminated))
    acts = data.names.actions is not None or taken.max(initial=0) > 0 or (paid is not None and not data.index)
    opens = any(np.any(group.symbols[:, 0] >= 0) for group in groups_of(data)) or not lengths.all()
    layout = layout or Layout.of(data, first=int(acts and not opens and covariates is None))
    own = data.index.keywords if data.index else {"episode": "episode", "step": "step"}
    sees_first = own.get("order") == "observation-first"
    has_action = layout.times < lengths[layout.episodes] if sees_first else layout.times > 0
    acted = np.where(has_action, layout.places + sees_first, 0)

    observed, keywords = _observed(data, seen[layout.places], own)
    facts = {}
    if data.names.covariates:
        facts = variable_columns(data.names.covariates, covariates[layout.places])
        for name, kind in zip(facts, data.names.covariates.kinds, strict=True):
            if not isinstance(kind, str) and all(re.match(NUMBER, label) for label in kind):
                facts[name] = facts[name].dictionary_encode()  # or they would read back as one term
        keywords["covariates"] = list(facts)
    last = np.zeros(len(data), int)
    np.maximum.at(last, layout.episodes, layout.times)
    is_last = layout.times == last[layout.episodes]
    roles = {
        "action": labelled(np.where(has_action, taken[acted], -1), data.names.actions) if acts else None,
        "reward": None if paid is None else pa.array(paid[acted], mask=~has_action),
        "weight": pa.array(weights[layout.episodes]) if own.get("weight") or np.any(weights != 1) else None,
        "terminated": pa.array(ended[layout.episodes] & is_last)
        if own.get("terminated") or ended.any()
        else None,
    }
    taken_names = [*layout.keys, *observed, *facts]
    names = {
        role: None if roles[role] is None else own.get(role) or unused(role, taken_names) for role in roles
    }
    done = {names[role]: roles.pop(role) for role in ["action"] if acts}
    rest = {names[role]: column for role, column in roles.items() if column is not None}
    steps = observed | done if sees_first else done | observed
    keywords = {"order": "action-first"} | own | keywords | names | {"case": "keep", "missing": []}
    table = pa.table(layout.keys | steps | rest | facts | layout.keys)
    return table.replace_schema_metadata({KEYWORDS_ENTRY: msgspec.json.encode(keywords)})


def labelled(positions: np.ndarray, labels: Labels | None) -> pa.Array:
    """Labels that are all whole numbers come as numbers, as a data frame would read them."""
    codes = pa.array(np.nan_to_num(positions, nan=-1).astype(np.int64), mask=~(positions >= 0))
    if labels is None:
        return codes
    are_numbers = are_integers(labels) and not any(label.startswith("(") for label in labels)
    return pa.array(list(map(int, labels)) if are_numbers else labels).take(codes)


def variable_columns(variables: Variables, points: np.ndarray) -> dict[str, pa.Array]:
    def column(kind: Any, values: np.ndarray) -> pa.Array:
        if kind == MEASUREMENT:
            return pa.array(np.ascontiguousarray(values), from_pandas=True)
        return labelled(values, None if kind == COUNT else kind)

    return dict(zip(variables.names, map(column, variables.kinds, points.T), strict=True))


def unused(name: str, taken: list[str]) -> str:
    while folded(name) in map(folded, taken):
        name += "_"
    return name


def _by_step(data: Episodes) -> tuple[Any, ...]:
    """With a row for o_0, which no action came before."""
    later = (
        None if each is None else np.pad(each, ((0, 0), (1, 0))) for each in (data.actions, data.rewards)
    )
    return data.observations, *later, data.covariates


def _observed(
    data: Episodes, seen: np.ndarray, own: dict[str, Any]
) -> tuple[dict[str, pa.Array], dict[str, Any]]:
    """The columns, and the keywords that say their kinds."""
    if data.dimensions is None:
        name = own.get("labels", ["observation"])[0]
        return {name: labelled(seen, data.names.observations)}, {"labels": [name]}
    numbered = tuple(f"observation_{at}" for at in range(data.dimensions))
    variables = data.names.variables or measurements(
        tuple(own.get("numeric", data.names.columns or numbered))
    )
    return variable_columns(variables, seen), keywords_for(variables)
