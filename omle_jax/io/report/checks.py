"""How a log's rows compare with what the model expected of them, and what it makes of a few episodes."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from omle_jax.core.episodes import Episodes
from omle_jax.core.labels import or_numbers, shortened
from omle_jax.io.decoded import Decoded, Foreseen
from omle_jax.io.drawing import new_figure
from omle_jax.io.logs.writing import KEYWORDS_ENTRY, as_table
from omle_jax.models.panels import printable

_MOST_LABELS, _MOST_LINES, _MOST_TIMES, _BINS = 24, 6, 30, 10
_PATHS, _PATH_ROWS = 6, 40


class Check(NamedTuple):
    """Of one column."""

    name: str
    totals: list[tuple[str, str, str]]  # what is counted or averaged, as observed and as expected
    residuals: tuple[float, float, float]  # their mean, deviation, and correlation with the row before's
    chart: str  # a data URL


class SamplePath(NamedTuple):
    name: str
    steps: list[str]
    columns: list[tuple[str, list[str]]]
    states: list[tuple[int, str, float]]  # the position, the label and the probability
    rows: int  # in all


def checks(decoded: Decoded, weights: np.ndarray) -> Iterator[Check]:
    layout = decoded.layout
    order = np.argsort(layout.places)
    for own in decoded.columns:
        counted = weights[layout.episodes] * ~np.isnan(own.residuals)
        if not (rows := counted > 0).any():
            continue
        seen, forecast, counted = (
            own.seen[rows, None],
            own.forecast[rows].reshape(rows.sum(), -1),
            counted[rows],
        )
        if own.labels is None:
            series, totals = (
                [own.name],
                [("mean", *(f"{counted @ x[:, 0] / counted.sum():.6g}" for x in (seen, forecast)))],
            )
        else:
            commonest = np.sort(
                np.argsort(-np.bincount(seen[:, 0].astype(int), counted, len(own.labels)))[:_MOST_LABELS]
            )
            series, seen, forecast = (
                [own.labels[at] for at in commonest],
                seen == commonest,
                forecast[:, commonest],
            )
            totals = [
                (x, f"{a:,.0f}", f"{b:,.1f}")
                for x, a, b in zip(series, counted @ seen, counted @ forecast, strict=True)
            ]
        mean = np.average(own.residuals[rows], weights=counted)
        variance = np.average((own.residuals[rows] - mean) ** 2, weights=counted)
        centred, pair_weights = own.residuals[order] - mean, weights[layout.episodes[order]][1:]
        products = centred[1:] * centred[:-1]
        pair_weights = (
            pair_weights
            * ~np.isnan(products)
            * (np.diff(layout.times[order]) == 1)
            * (np.diff(layout.episodes[order]) == 0)
        )
        correlation = pair_weights @ np.nan_to_num(products) / max(pair_weights.sum() * variance, 1e-30)
        chart = _chart(own, series, layout.times[rows], seen, forecast, counted)
        yield Check(own.name, totals, (mean, np.sqrt(variance), correlation), chart)  # type: ignore[arg-type]


def _chart(
    own: Foreseen,
    series: list[str],
    times: np.ndarray,
    seen: np.ndarray,
    forecast: np.ndarray,
    weights: np.ndarray,
) -> str:
    def means(bins: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
        sizes = np.bincount(bins, weights)
        return [np.bincount(bins, weights * each)[sizes > 0] / sizes[sizes > 0] for each in columns]

    figure = new_figure(8.4, 3)
    over_time, calibration = figure.subplots(1, 2)
    periods, lines = (
        times // (times.max() // _MOST_TIMES + 1),
        np.sort(np.argsort(-weights @ seen)[:_MOST_LINES]),
    )
    for at in lines:
        x, observed, expected = means(periods, times, seen[:, at], forecast[:, at])
        (line,) = over_time.plot(x, expected)
        over_time.plot(x, observed, "o", color=line.get_color(), markersize=4)
        tenths = np.searchsorted(np.quantile(forecast[:, at], np.arange(1, _BINS) / _BINS), forecast[:, at])
        calibration.plot(
            *means(tenths, forecast[:, at], seen[:, at]), "o", color=line.get_color(), markersize=4
        )
    calibration.axline(
        (centre := np.mean(calibration.get_xlim()), centre), slope=1, color="0.6", linewidth=1, zorder=0
    )
    over_time.set(
        xlabel="step of the episode",
        ylabel="mean" if own.labels is None else "share",
        title="Observed (dots) and expected (lines)",
    )
    over_time.xaxis.get_major_locator().set_params(integer=True)
    calibration.set(xlabel="expected", ylabel="observed", title="Rows in ten groups, by their forecast")
    if own.labels is not None:
        legend = figure.legend(
            over_time.lines[::2],
            [" " + printable(shortened(series[at], 24)) for at in lines],
            loc="outside right center",
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return as_data_url(figure)


def as_data_url(figure: Any) -> str:
    """As an image it can run nothing. Its text stays text, which the browser has more fonts for."""
    import matplotlib

    image = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "omle-jax"}),
        warnings.catch_warnings(action="ignore"),
    ):
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def sample_paths(decoded: Decoded, data: Episodes) -> Iterator[SamplePath]:
    """Of episodes that span the range from the fewest changes of state to the most."""
    layout, states = decoded.layout, or_numbers(decoded.states, decoded.smoothed.shape[1])
    order = np.argsort(layout.places)
    episodes, path = layout.episodes[order], decoded.path[order]
    changes = np.bincount(episodes[1:], (np.diff(path) != 0) & (np.diff(episodes) == 0), episodes.max() + 1)
    ranked = np.lexsort((np.bincount(episodes), changes))
    ranked = ranked[np.isin(ranked, episodes)]
    spread = ranked[np.linspace(len(ranked) // 10, len(ranked) - 1, _PATHS).astype(int)]
    chosen = {episode: order[episodes == episode] for episode in spread}
    table = as_table(data, layout.take(np.concatenate([every[:_PATH_ROWS] for every in chosen.values()])))
    keywords = msgspec.json.decode(table.schema.metadata[KEYWORDS_ENTRY.encode()])
    for episode, every in chosen.items():
        rows = every[:_PATH_ROWS]
        own, table = table.slice(0, len(rows)).to_pydict(), table.slice(len(rows))
        name, steps = own.get(keywords["episode"], [episode]), own.get(keywords["step"], layout.times[rows])
        done, paid = (
            [(key, list(map(_worded, own[key])))] if (key := keywords[role]) else []
            for role in ("action", "reward")
        )
        seen = [(each.name, [_seen(each, value) for value in each.seen[rows]]) for each in decoded.columns]
        columns = seen + done + paid if keywords["order"] == "observation-first" else done + seen + paid
        found = [
            (at, states[at], decoded.smoothed[row, at])
            for row, at in zip(rows, decoded.path[rows], strict=True)
        ]
        yield SamplePath(str(name[0]), list(map(str, steps)), columns, found, len(every))


def _seen(column: Foreseen, value: float) -> str:
    return _worded(None if np.isnan(value) else column.labels[int(value)] if column.labels else value)


def _worded(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return shortened(value or "", 24)
    return format(value, ".4g" if abs(value) < 1e3 else ".12g" if value % 1 == 0 else ".1f")
