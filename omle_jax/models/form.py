"""A model's form: its sizes and the kinds of its tables, with none of their numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from omle_jax.core.errors import InputError
from omle_jax.core.types import Label
from omle_jax.inference.tables import Model, built, dense_system_of, system_of
from omle_jax.models.kraus import KrausPSR
from omle_jax.models.parts import are_built_in, normal_spans
from omle_jax.models.psr import PSR


class Form(NamedTuple):
    """None where a user left it open, or where it does not apply."""

    states: int | None
    actions: int | Sequence[Label] | None = None
    observations: int | Sequence[Label] | None = None
    stationary: bool | None = None
    emits_by_action: bool | None = None
    components: int | None = None
    covariance: str | None = None
    normal_rewards: bool | None = None


def form_of(model: Model) -> Form:
    system, own = dense_system_of(model), built(model)
    if isinstance(own, PSR):
        raise InputError("a PSR's free operators can give negative probabilities: learn a KrausPSR")
    sizes = system.actions, system.observations, system.horizon is None
    if isinstance(own, KrausPSR):
        return Form(own.size, *sizes, emits_by_action=True)
    form = Form(own.states, *sizes, own.emits_by_action, normal_rewards=own.log_reward_noise is not None)
    if own.density is None or not are_built_in(own.density):
        return form
    is_diagonal = [part.slants is None for _, part in normal_spans(own.density)]
    components = None if own.density_is_by_state else own.observations - own.termination.has_end
    return form._replace(
        components=components, covariance="diagonal" if is_diagonal and all(is_diagonal) else "full"
    )


def check_form(init: Model, form: Form) -> None:
    """Refuse a model that contradicts what else was asked for."""
    system, has = system_of(init), form_of(init)
    if not (form.normal_rewards and built(init).has_rewards):  # a model without any is given them
        form = form._replace(normal_rewards=None)
    for name, given in form._asdict().items():
        own = getattr(has, name) if np.ndim(given) == 0 else list(getattr(system.names, name) or ())
        if given is not None and own != (given if np.ndim(given) == 0 else list(given)):
            raise InputError(f"{name}={given} contradicts init, which has {name}={own}")
