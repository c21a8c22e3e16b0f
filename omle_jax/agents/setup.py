"""All that an agent is made from."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from omle_jax.agents.algorithms import warn_of_idle
from omle_jax.agents.settings import Settings, sized_settings
from omle_jax.core.defaults import AUTO
from omle_jax.core.errors import InputError, is_traced
from omle_jax.core.spec import Spec, check_range, widened
from omle_jax.inference.tables import Model
from omle_jax.models.form import Form, check_form
from omle_jax.models.pomdp import POMDP
from omle_jax.solvers.families.assumptions import has_free_tables
from omle_jax.solvers.families.templates import has_loose_rewards

_OF_THE_FORM = ("emits_by_action", "components", "covariance", "normal_rewards")  # these overrule the world


class Setup(NamedTuple):
    spec: Spec  # as the learner's models see it
    settings: Settings
    init: Model | None

    @classmethod
    def of(cls, spec: Spec, *, init: Model | None = None, reward_range: Any = None, **asked: Any) -> "Setup":
        """From the arguments of `learn`, which are checked here, before anything is traced."""
        if asked.get("states") == AUTO:
            _check_sizes_itself(spec, asked)
        form = {name: given for name in _OF_THE_FORM if (given := asked.pop(name, None)) is not None}
        if init is not None:
            check_form(init, Form(None, **form))
        if reward_range is not None:
            form["reward_range"] = check_range(reward_range)
        spec = replace(spec, **form)
        if init is not None and has_free_tables(init) and has_loose_rewards(init):
            spec, init = _with_rewards_learned(spec, init)
        settings = Settings.of(spec, init, **asked)
        if not spec.stationary and settings.horizon > (spec.horizon or settings.horizon):
            raise InputError(
                f"an episode has {settings.horizon} actions, but the world has tables for {spec.horizon}"
            )
        warn_of_idle(settings, {name for name, value in asked.items() if value is not None})
        return cls(spec.with_tables(settings.stationary, settings.horizon), settings, init)


def _check_sizes_itself(spec: Spec, asked: dict[str, Any]) -> None:
    if spec.dimensions is not None:
        raise InputError(
            "learning from vectors that never recur needs states=, the number of hidden states to learn with"
        )
    for name in sized_settings(asked):
        raise InputError(f"{name} needs states= to be a number, and not 'auto'")


def _with_rewards_learned(spec: Spec, init: POMDP) -> tuple[Spec, POMDP]:
    """A fit could pay the wrong states, unless the episodes' rewards are scored."""
    if spec.reward_range is None or init.reward is not None:
        raise InputError(
            "nothing ties the state_reward of init to its states, so a fit could pay the wrong ones: give"
            " init zeros that tell those states apart, or reward_probs, or leave its rewards out"
        )
    if not is_traced(low := spec.reward_range[0], high := spec.reward_range[1]):
        ends = widened((float(low), float(high)), np.asarray(init.known_state_reward))
        spec = replace(spec, reward_range=ends)
    with jax.ensure_compile_time_eval():
        return spec, init.with_rewards()
