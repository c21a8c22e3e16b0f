"""Selectors: the rules that pick the next policy from the confidence set."""

from omle_jax.agents.selectors.directed import InformationDirected
from omle_jax.agents.selectors.disagreement import Disagreement
from omle_jax.agents.selectors.minimax import MinimaxRegret
from omle_jax.agents.selectors.optimism import Optimism
from omle_jax.agents.selectors.selector import Greedy, PosteriorSampling, Uniform

__all__ = [
    "Disagreement",
    "Greedy",
    "InformationDirected",
    "MinimaxRegret",
    "Optimism",
    "PosteriorSampling",
    "Uniform",
]
