"""Regret against episodes, or the return where the truth is unknown."""

import numpy as np

from omle_jax.experiments.config import Config
from omle_jax.experiments.scoring import Outcome
from omle_jax.io.drawing import new_figure, rendered


def regret_plot(config: Config, outcomes: list[Outcome]) -> bytes:
    """A PNG with a line for each seed, and their median."""
    figure, is_scored = new_figure(6, 4), outcomes[0].optimum is not None
    axes = figure.subplots()
    episodes = np.append(0, outcomes[0].episodes.cumsum())
    curves = np.array(
        [
            np.append(0, each.cumulative_regret if is_scored else np.cumsum(each.episodes * each.values))
            for each in outcomes
        ]
    )
    axes.plot(episodes, curves.T, color="tab:blue", alpha=0.3, linewidth=1)
    label = f"median of {len(outcomes)} seeds" if len(outcomes) > 1 else f"seed {outcomes[0].seed}"
    axes.plot(episodes, np.median(curves, axis=0), color="tab:blue", linewidth=2, label=label)
    axes.set_title(config.title, parse_math=False)
    axes.set(
        xlabel="episodes", ylabel=f"cumulative {'regret' if is_scored else 'return'}", xlim=(0, episodes[-1])
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return rendered(figure, "png")
