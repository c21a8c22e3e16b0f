"""Games: the published values of known ones, and the gaps that learning reaches, beside OpenSpiel's MCCFR.

python benchmarks/games.py [known] [trees] [adversary] [general_sum] [dectiger] [plot]
"""

import csv
import sys
import time

import numpy as np
import pyspiel
from _shared import CONFIGS, DATA, finished, header, row

import omle_jax as om
from omle_jax.experiments.estimates import MEDIAN
from omle_jax.experiments.plot import Curve, banded_curves
from omle_jax.io.drawing import rendered

TREES = (
    ("kuhn_poker", "nash", 2000, 10),
    ("kuhn_poker(players=3)", "cce", 10_000, 10),
    ("leduc_poker", "nash", 20_000, 5),
)


def spread(values, form=".3f"):
    return f"{np.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def summaries(*config):
    runs = [outcome.summary() for outcome, _ in finished(*config)]
    return {name: [run[name] for run in runs] for name in runs[0]}


def known():
    header("Game", "Horizon", "Published", "Error", "Proved", "Seconds")
    with open(DATA / "game_values.csv", encoding="utf-8") as file:
        for each in csv.DictReader(file):
            game, began = om.read_game(DATA / each["file"]), time.perf_counter()
            found = om.plan(game, int(each["horizon"] or 0) or None, discount=1)
            error, proved = abs(found.value - float(each["value"])), found.upper_bound - found.value < 1e-6
            row(
                each["file"],
                each["horizon"],
                each["value"],
                f"{error:.0e}",
                proved,
                f"{time.perf_counter() - began:.1f}",
            )


def sampled_regret(name, episodes, seed):
    """An iteration of outcome sampling plays an episode for each player."""
    solver = pyspiel.OutcomeSamplingMCCFRSolver(game := pyspiel.load_game(name), seed=seed)
    for _ in range(episodes // game.num_players()):
        solver.run_iteration()
    return pyspiel.nash_conv(game, solver.average_policy(), True)


def trees():
    header("Game, episodes", "Seeds", "`omle_eq`", "Seconds", "`uniform`", "`greedy`", "MCCFR")
    for name, notion, episodes, seeds in TREES:
        config = (
            "kuhn_poker",
            f"env.id={name}",
            f"learner.equilibrium={notion}",
            f"episodes={episodes}",
            f"seeds={seeds}",
        )
        ours, *rivals = (
            summaries(*config, f"learner.name={learner}") for learner in ("omle_eq", "uniform", "greedy")
        )
        row(
            f"`{name}`, {notion}, {episodes:,}",
            seeds,
            spread(ours["equilibrium_gap"]),
            f"{np.median(ours['seconds']):.0f}",
            *(f"{np.median(each['equilibrium_gap']):.3f}" for each in rivals),
            f"{np.median([sampled_regret(name, episodes, seed) for seed in range(seeds)]):.3f}",
        )


def adversary():
    header("Player", "Value", "Shortfall in the last 500 episodes")
    for player in (0, 1):
        outcomes = [outcome for outcome, _ in finished("kuhn_adversary", f"learner.player={player}")]
        late = [
            np.repeat(np.array(each.round_values)[:, player], each.episodes)[-500:].mean()
            for each in outcomes
        ]
        row(
            player,
            f"{outcomes[0].optimal_value:.4f}",
            spread(outcomes[0].optimal_value - np.array(late), ".4f"),
        )


def general_sum():
    """Each seed has a game of its own. A step pays from 0 to 1."""
    header("Equilibrium", "Gap", "Seconds")
    for notion in ("nash", "ce", "cce"):
        config = "general_sum", f"learner.equilibrium={notion}"
        runs = [summaries(*config, f"seeds=[{seed}]", f"env.seed={seed}") for seed in range(5)]
        gaps, seconds = ([run[name][0] for run in runs] for name in ("equilibrium_gap", "seconds"))
        row(notion, spread(gaps, ".4f"), f"{np.median(seconds):.0f}")


def dectiger():
    header("Final value", "Seeds at 4.5 or more", "Mixture", "Seconds")
    runs = summaries(
        "dectiger",
        f"env={{name: file, path: {DATA.resolve() / 'dpomdp/dectiger.dpomdp'}, horizon: 3}}",
        "seeds=10",
        "discount=1",
    )
    reached = sum(value >= 4.5 for value in runs["final_value"])
    row(
        spread(runs["final_value"]),
        reached,
        spread(runs["mixture_value"]),
        f"{np.median(runs['seconds']):.0f}",
    )


def plot():
    cases = {
        "Kuhn poker": "kuhn_poker",
        "Leduc poker": "kuhn_poker env.id=leduc_poker episodes=20000",
        "a general-sum POMG, correlated": "general_sum env.seed=2",
    }
    curves = [
        Curve(
            title,
            learner,
            [outcome for outcome, _ in finished(*case.split(), f"learner={learner}", "seeds=3")],
        )
        for title, case in cases.items()
        for learner in ("omle_eq", "greedy", "uniform")
    ]
    (CONFIGS.parent / "docs" / "plots" / "games.png").write_bytes(
        rendered(banded_curves(curves, MEDIAN), "png")
    )


if __name__ == "__main__":
    tables = {each.__name__: each for each in (known, trees, adversary, general_sum, dectiger)}
    for name in sys.argv[1:] or tables:
        (tables | {"plot": plot})[name]()
        print()
