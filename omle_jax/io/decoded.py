"""`decode_rows`: what a model makes of each row of a log."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa
import scipy
from jaxtyping import Bool, Float

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import on_host
from omle_jax.core.labels import Labels, or_numbers
from omle_jax.core.limits import check_size
from omle_jax.core.matching import matched
from omle_jax.core.origin import moved
from omle_jax.core.ragged import step_after_step
from omle_jax.core.variables import measurements
from omle_jax.inference.decoding import decoded_steps
from omle_jax.inference.tables import Model, Tables, as_one_agent, tables_of
from omle_jax.io.logs.writing import Layout, labelled, unused
from omle_jax.models.forecasts import expected

_MOST_LISTED = 20  # labels whose probabilities get a column each


class Foreseen(NamedTuple):
    """One observed column, and its forecast from the rows before. A gap is NaN."""

    name: str
    labels: Labels | None
    seen: Float[np.ndarray, " R"]  # a number, or a position among the labels
    forecast: Float[np.ndarray, "R *L"]  # the mean, or each label's probability
    residuals: Float[np.ndarray, " R"]  # of mean 0 and variance 1, if the model is right

    @classmethod
    def of_labels(cls, name: str, labels: Labels, seen: np.ndarray, probs: np.ndarray) -> "Foreseen":
        """Labels have no order, so the residual is of the surprise, -log p."""
        surprise, entropy = -np.log(probs.clip(1e-300)), scipy.special.entr(probs).sum(1)
        deviation = np.sqrt(np.sum(probs * (surprise - entropy[:, None]) ** 2, axis=1))
        own = surprise[np.arange(len(seen)), np.nan_to_num(seen).astype(int)]
        residuals = np.where(deviation > 1e-5, (own - entropy) / deviation.clip(1e-5), 0)
        return cls(name, labels, seen, probs, np.where(np.isnan(seen) | np.isnan(entropy), np.nan, residuals))


class Decoded(NamedTuple):
    layout: Layout
    states: Labels | None
    path: np.ndarray
    smoothed: Float[np.ndarray, "R S"]
    columns: list[Foreseen]
    has_ended: Bool[np.ndarray, " S"]

    @classmethod
    def of(cls, model: Model, data: Episodes) -> "Decoded":
        tables = tables_of(as_one_agent(model))
        found, layout = (
            decoded_steps(tables, data),
            Layout.of(data, first=int(not tables.shows_first_observation)),
        )

        def by_step(group: Episodes) -> tuple[Any, Any]:
            own = matched(group, tables)
            return own.observations, np.pad(own.actions, ((0, 0), (1, 0)))

        path, smoothed, predicted, seen, taken = (
            x[layout.places] for x in (*found, *step_after_step(by_step, data))
        )
        weights = _shown(tables, predicted.astype(float), taken, layout.times)
        states, has_ended = tables.names.states, tables.termination.has_ended(tables.states)
        if states and (count := tables.termination.closing):  # each is reported as the state that it closes
            path, has_ended = path - count * (path >= count), np.arange(count + 1) == count
            smoothed = np.hstack([smoothed[:, :count] + smoothed[:, count:-1], smoothed[:, -1:]])
            states = (*states[:count], states[-1])
            if not np.asarray(tables.probs.transition)[..., :count, -1].any():  # no row can be in `(end)`
                states, smoothed, has_ended = states[:-1], smoothed[:, :-1], has_ended[:-1]
        elif tables.dimensions is not None:
            weights[has_ended[path]] = np.nan  # `(end)` shows no vector, so the model does not explain these
        name = data.index.keywords.get("labels", ["observation"])[0]
        return cls(layout, states, path, smoothed, _foreseen(tables, name, seen, weights), has_ended)

    def table(self) -> pa.Table:
        labels = or_numbers(self.states, self.smoothed.shape[1])
        # Without the end's names, numbered states stay numbers.
        ongoing = tuple(label for label, is_end in zip(labels, self.has_ended, strict=True) if not is_end)
        places = np.where(self.has_ended, -1, np.cumsum(~self.has_ended) - 1)
        columns = {"state": labelled(places[self.path], ongoing)}
        columns |= {f"p_state_{label}": probs for label, probs in zip(labels, self.smoothed.T, strict=True)}
        for own in self.columns:
            suffix, forecast = f"_{own.name}" * (len(self.columns) > 1), own.forecast
            if own.labels is None:
                columns[f"forecast{suffix}"] = forecast
            else:
                likeliest = np.where(np.isnan(forecast[:, 0]), -1, forecast.argmax(1))
                columns[f"forecast{suffix}"] = labelled(likeliest, own.labels)
                if len(own.labels) <= _MOST_LISTED:
                    for label, probs in zip(own.labels, forecast.T, strict=True):
                        columns[unused(f"forecast{suffix}_{label}", list(columns))] = probs.astype(np.float32)
            columns[unused(f"residual{suffix}", list(columns))] = own.residuals.astype(np.float32)
        keys = self.layout.keys
        return pa.table(
            keys | {unused(name, list(keys)): pa.array(x, from_pandas=True) for name, x in columns.items()}
        )


@on_host
def decode_rows(model: Model, data: Episodes) -> Any:
    """A pandas frame with a row for each of the log's, under its own columns of ids and steps.

    It has the `state` on the likeliest path, each state's probability given the whole episode, and for each
    observed column its forecast from the rows before and a standardised residual.
    """
    return Decoded.of(model, data).table().to_pandas()


def _shown(tables: Tables, beliefs: np.ndarray, actions: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each row's weights on the observations, or on the components of a density."""
    emission, first = jax.device_get((tables.probs.emission, tables.probs.first_emission))
    check_size("the forecasts of these rows", len(beliefs), tables.observations)
    weights = np.full((len(beliefs), tables.observations), np.nan)
    used = np.minimum(times - 1, len(emission) - 1) * emission.shape[1] + actions * tables.emits_by_action
    for table in np.unique(used[times > 0]):
        rows = (used == table) & (times > 0)
        weights[rows] = beliefs[rows] @ emission.reshape(-1, *emission.shape[2:])[table]
    if first is not None:
        weights[times == 0] = beliefs[times == 0] @ first
    return weights


def _foreseen(tables: Tables, name: str, seen: np.ndarray, weights: np.ndarray) -> list[Foreseen]:
    names = tables.names
    if tables.dimensions is None:
        labels = or_numbers(names.observations, tables.observations)
        return [Foreseen.of_labels(name, labels, np.where(seen < 0, np.nan, seen), weights)]
    variables = names.variables or measurements(or_numbers(names.columns, tables.dimensions))
    (means, deviations), owners, found = expected(tables, weights), np.array(variables.owners), []
    for at, (column, kind, values) in enumerate(
        zip(variables.names, variables.kinds, moved(seen, names.origin, None).T, strict=True)
    ):
        mean, deviation = means[:, owners == at], deviations[:, owners == at]
        if isinstance(kind, str):
            found.append(Foreseen(column, None, values, mean[:, 0], (values - mean[:, 0]) / deviation[:, 0]))
        else:
            found.append(Foreseen.of_labels(column, kind, values, mean))
    return found
