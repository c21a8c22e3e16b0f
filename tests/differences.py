"""Finite differences in a model's logits."""

import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree


def of_logits(model, function):
    """The flat logits, and `function` of a model as a function of them."""
    flat, unravel = ravel_pytree(model.logits)
    return flat, lambda flat: function(eqx.tree_at(lambda m: m.logits, model, unravel(flat)))


def differences(function, flat, step=1e-6):
    function, flat = jax.jit(function), np.asarray(flat)
    nudges = step * np.eye(len(flat))
    return np.array(
        [(np.asarray(function(flat + d)) - np.asarray(function(flat - d))) / (2 * step) for d in nudges]
    )
