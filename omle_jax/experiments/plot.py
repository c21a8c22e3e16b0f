"""Regret against episodes."""

import io

import numpy as np

from omle_jax.experiments.config import Config
from omle_jax.experiments.scoring import Outcome


def regret_plot(config: Config, outcomes: list[Outcome]) -> bytes:
    """A PNG with a line for each seed, and their median."""
    from matplotlib.figure import Figure  # half a second that other commands need not wait

    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    episodes = np.append(0, outcomes[0].episodes.cumsum())
    curves = np.array([np.append(0, outcome.cumulative_regret) for outcome in outcomes])
    axes.plot(episodes, curves.T, color="tab:blue", alpha=0.3, linewidth=1)
    label = f"median of {len(outcomes)} seeds" if len(outcomes) > 1 else f"seed {outcomes[0].seed}"
    axes.plot(episodes, np.median(curves, axis=0), color="tab:blue", linewidth=2, label=label)
    axes.set_title(config.title, parse_math=False)
    axes.set(xlabel="episodes", ylabel="cumulative regret", xlim=(0, episodes[-1]), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
