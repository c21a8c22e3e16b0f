"""Run the sweeps of configs/studies, print their tables, and draw the plots of docs/studies.md.

    python benchmarks/studies.py [STUDY ...] [--out DIR]

With --out, the same command resumes. The public model files are found through OMLE_DATA.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

import numpy as np
from _shared import CONFIGS, DATA, header, is_solved, row
from scipy.stats import gmean

from omle_jax.experiments.config.reading import read_grid
from omle_jax.experiments.process import configure_jax
from omle_jax.experiments.runs import run_missing
from omle_jax.experiments.sweep import open_cells
from omle_jax.io.drawing import new_figure

PLOTS = CONFIGS.parent / "docs" / "plots"
BOUND = {"color": "0.4", "linestyle": "--", "linewidth": 1}


def episodes_to_solve(outcome):
    """Those up to the last round that chose a wrong code. Infinite if the run ends with one."""
    if not is_solved(outcome.final_value, outcome.optimal_value):
        return np.inf
    return float(
        np.cumsum(outcome.episodes)[~is_solved(np.array(outcome.chosen_values), outcome.optimal_value)][-1]
    )


def draw_solving(axes, cells, xs, label):
    """A dot for each seed, and a line through the medians. An unsolved seed is a triangle at the budget."""
    needs, budget = (
        np.array([list(map(episodes_to_solve, cell.outcomes)) for cell in cells]),
        np.array([[cell.results.config.episodes] for cell in cells]),
    )
    medians, at = np.median(needs, axis=1), np.broadcast_to(np.array(xs)[:, None], needs.shape)
    colour = axes.plot(xs, medians, label=label)[0].get_color()
    for marker, shown in ((".", np.isfinite(needs)), ("^", np.isinf(needs))):
        axes.scatter(at[shown], np.minimum(needs, budget)[shown], marker=marker, color=colour, alpha=0.5)
    axes.set(yscale="log", ylabel="episodes to solve")
    row(
        label,
        *(f"{median:,.0f} ({np.isfinite(each).sum()})" for median, each in zip(medians, needs, strict=True)),
    )


def mark_log_axis(axes, xs, label):
    axes.set(xscale="log", xlabel=label)
    axes.set_xticks(xs, [f"{x:g}" for x in xs])
    axes.set_xticks([], minor=True)


def lock_length(axes, cells):
    for alpha in dict.fromkeys(cell.results.config.env.alpha for cell in cells):
        line = [cell for cell in cells if cell.results.config.env.alpha == alpha]
        header("Length", *(lengths := [cell.results.config.env.length for cell in line]))
        draw_solving(axes, line, lengths, f"α = {alpha:g}")
    lengths = sorted(cell.results.config.env.length for cell in cells)
    axes.plot(
        lengths,
        cells[0].results.config.env.actions ** np.array(lengths) / 2,
        label="half of all codes",
        **BOUND,
    )
    axes.set(xlabel="length of the lock")


def lock_alpha(axes, cells):
    lock, inverses = (
        cells[0].results.config.env,
        np.array([1 / cell.results.config.env.alpha for cell in cells]),
    )
    header("1/α", *(f"{each:g}" for each in inverses))
    draw_solving(axes, cells, inverses, "omle")
    bound = np.minimum(inverses / (lock.length + 1), lock.actions**lock.length)
    axes.plot(inverses, bound, label="lower bound, min(1 / αH, A^(H − 1))", **BOUND)
    mark_log_axis(axes, inverses, "1 / α")


def lock_steps(axes, cells):
    bounds = [cell.results.config.env.actions ** (cell.results.config.learner.m - 1) for cell in cells]
    header("A^(m − 1)", *bounds)
    draw_solving(axes, cells, bounds, "multi-step omle")
    axes.plot(bounds, bounds, label="lower bound, A^(m − 1)", **BOUND)
    mark_log_axis(axes, bounds, "A^(m − 1)")


def mixture(axes, cells):
    episodes = np.geomspace(10, cells[0].results.config.episodes, 61)
    header("World", *(f"K = {each:,.0f}" for each in episodes[::20]), "Slope over the last tenfold")

    def suboptimality(outcome):
        shortfalls = np.maximum(outcome.optimal_value - np.array(outcome.chosen_values), 0)
        return (
            np.interp(
                episodes, np.cumsum([0, *outcome.episodes]), np.cumsum([0, *outcome.episodes * shortfalls])
            )
            / episodes
        )

    for cell in cells:
        low, median, high = np.percentile(list(map(suboptimality, cell.outcomes)), [25, 50, 75], axis=0)
        colour = axes.plot(episodes, median, label=world_of(cell))[0].get_color()
        axes.fill_between(episodes, low, high, color=colour, alpha=0.2, linewidth=0)
        row(
            f"`{world_of(cell)}`",
            *(f"{each:.2g}" for each in median[::20]),
            f"{np.log10(median[-1] / median[-21]):.2f}",
        )
    axes.plot(episodes, episodes**-0.5, label="1 / √K", **BOUND)
    axes.set(xscale="log", yscale="log", xlabel="episodes, K", ylabel="the mixture's suboptimality")


def learners(axes, cells):
    worlds, names = (
        list(dict.fromkeys(map(world_of, cells))),
        list(dict.fromkeys(cell.results.config.learner.name for cell in cells)),
    )
    regrets, finals = (
        np.reshape(
            [[outcome.summary()[key] for outcome in cell.outcomes] for cell in cells],
            (len(worlds), len(names), -1),
        )
        for key in ("regret", "final_value")
    )
    optima = np.array([cell.outcomes[0].optimal_value for cell in cells[:: len(names)]])
    medians, solved = np.median(regrets, -1), is_solved(finals, optima[:, None, None]).sum(-1)
    header("World", *(f"`{name}`" for name in names))
    for world, *columns in zip(worlds, medians, solved, strict=True):
        row(f"`{world}`", *(f"{median:,.0f} ({count})" for median, count in zip(*columns, strict=True)))
    shares = regrets / medians.min(1)[:, None, None]
    row("Times the best, geometric mean", *(f"{each:.2f}" for each in gmean(np.median(shares, -1))))
    for number, name in enumerate(names):
        low, median, high = np.percentile(shares[:, number], [0, 50, 100], axis=-1)
        places = np.arange(len(worlds)) + 0.18 * (number - (len(names) - 1) / 2)
        axes.errorbar(
            places, median, [median - low, high - median], fmt="o", markersize=4, linewidth=1, label=name
        )
    axes.set_xticks(range(len(worlds)), worlds, rotation=35, ha="right")
    axes.set(yscale="log", ylabel="regret over the world's best median")
    axes.figure.set_figwidth(9)


def world_of(cell):
    world = cell.settings["env"]
    return Path(world["path"]).stem if "path" in world else world["name"]


STUDIES = {draw.__name__: draw for draw in (lock_length, lock_alpha, lock_steps, mixture, learners)}


def study(name, folder):
    with contextlib.chdir(DATA if name == "learners" else "."):
        grid = read_grid(CONFIGS / "studies" / f"{name}.yaml")
    cells = open_cells(grid, folder / name)
    for cell in (cell for cell in cells if cell.error):
        raise SystemExit(cell.error)
    run_missing([cell.results for cell in cells])
    axes = new_figure(6, 3.8).subplots()
    STUDIES[name](axes, cells)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    axes.figure.savefig(PLOTS / f"{name}.png", dpi=110)
    print(
        f"\n{name}: {sum(outcome.seconds for cell in cells for outcome in cell.outcomes) / 60:.0f} minutes\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=STUDIES, help=", ".join(STUDIES))
    parser.add_argument("--out", type=Path)
    asked = parser.parse_args()
    configure_jax()
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.studies:
            study(name, asked.out or Path(scratch))


if __name__ == "__main__":
    main()
