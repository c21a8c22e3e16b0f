"""All that an agent is made from."""

from dataclasses import replace
from typing import Any, NamedTuple

from omle_jax.agents.algorithms import warn_of_idle
from omle_jax.agents.settings import Settings
from omle_jax.core.errors import InputError
from omle_jax.core.spec import Spec, check_range
from omle_jax.inference.tables import Model
from omle_jax.models.form import Form, check_form

_OF_THE_FORM = ("emits_by_action", "components", "covariance", "normal_rewards")  # these overrule the world


class Setup(NamedTuple):
    spec: Spec  # as the learner's models see it
    settings: Settings
    init: Model | None

    @classmethod
    def of(cls, spec: Spec, *, init: Model | None = None, reward_range: Any = None, **asked: Any) -> "Setup":
        """From the arguments of `learn`, which are checked here, before anything is traced."""
        form = {name: given for name in _OF_THE_FORM if (given := asked.pop(name, None)) is not None}
        if init is not None:
            check_form(init, Form(None, **form))
        if reward_range is not None:
            form["reward_range"] = check_range(reward_range)
        settings = Settings.of(spec := replace(spec, **form), init, **asked)
        if not spec.stationary and settings.horizon > (spec.horizon or settings.horizon):
            raise InputError(
                f"an episode has {settings.horizon} actions, but the world has tables for {spec.horizon}"
            )
        warn_of_idle(settings, {name for name, value in asked.items() if value is not None})
        return cls(spec.with_tables(settings.stationary, settings.horizon), settings, init)
