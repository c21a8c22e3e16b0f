"""What a learner is asked to do."""

from dataclasses import dataclass, fields, replace
from typing import Any

from omle_jax.agents.algorithms import BETA_RULES, Algorithm, check_learner
from omle_jax.agents.endless import effective_horizon
from omle_jax.agents.explorers import ANY_ACTION
from omle_jax.agents.selectors.selector import Task
from omle_jax.core.defaults import AUTO, LEARNER
from omle_jax.core.errors import (
    InputError,
    check_count,
    check_number,
    check_probability,
    check_traceable,
    is_traced,
    suggest,
)
from omle_jax.core.labels import position_of
from omle_jax.core.limits import MAX_HORIZON, MAX_SETTING, MAX_WINDOW
from omle_jax.core.spec import Spec
from omle_jax.core.types import Label, Scalar
from omle_jax.inference.operators import Operators
from omle_jax.inference.tables import Model, system_of
from omle_jax.models.form import Form, check_form, form_of
from omle_jax.models.kraus import KrausPSR


@dataclass(frozen=True)
class Settings:
    """The arguments of `learn`, checked and with every default filled in. Its real numbers may be traced."""

    states: int | str  # or AUTO
    horizon: int
    stationary: bool
    learner: str | Algorithm = LEARNER
    alpha: Scalar = 0.0
    m: int = 1
    discount: float = 1.0
    beta: Scalar | str | None = None
    delta: Scalar = 0.05
    operator_radius: Scalar = 0.5
    epsilon: Scalar = 0.02
    growth: Scalar = 0.07
    core_actions: tuple[tuple[int, ...], ...] | None = None  # None where the class has no core tests
    is_endless: bool = False  # whether the task has no horizon, and `horizon` is where episodes are cut off
    may_read_step: bool = False  # whether states that are found may have tables for each step

    @classmethod
    def of(cls, world: Spec, init: Model | None, **asked: Any) -> "Settings":
        """What was asked, with each None filled in from `init` or else from what the world declares."""
        known = [field.name for field in fields(cls) if field.name not in ("is_endless", "may_read_step")]
        for name in set(asked) - set(known):
            raise InputError(f"unknown setting '{name}'; {suggest(name, known)}")
        given: dict[str, Any] = {
            "states": world.states,
            "horizon": world.horizon,
            "stationary": world.stationary,
        }
        if init is not None:
            if asked.get("states") == AUTO:
                raise InputError("init has its own number of states, so they cannot be 'auto'")
            check_form(init, Form(asked.get("states"), stationary=asked.get("stationary")))
            form = form_of(init)
            given = {
                "states": form.states,
                "horizon": system_of(init).horizon or world.horizon,
                "stationary": form.stationary,
                "discount": system_of(init).discount,
            }
        for stated in ({"discount": world.discount}, asked):
            given |= {name: value for name, value in stated.items() if value is not None}
        if given["horizon"] is None:
            discount = check_number("discount", given.get("discount", cls.discount), 0, 1)
            _check_needs_no_horizon(discount, given["stationary"], init)
            given |= {"horizon": effective_horizon(discount), "is_endless": True}
        if given["states"] is None:
            source = " from vectors that never recur" if world.dimensions else ""
            raise InputError(f"learning{source} needs states=, the number of hidden states to learn with")
        given["may_read_step"] = given["states"] == AUTO and not asked.get("stationary")
        tests, checked = given.pop("core_actions", None), cls(**given)._checked()
        if tests is None and isinstance(init, KrausPSR):
            tests = [[None] * checked.m]
        return checked if tests is None else replace(checked, core_actions=_sequences(tests, world))

    def _checked(self) -> "Settings":
        if isinstance(self.beta, str) and self.beta not in BETA_RULES:
            raise InputError(
                f"beta is a number or a rule, not '{self.beta}'; {suggest(self.beta, BETA_RULES)}"
            )
        return Settings(
            states=AUTO if self.states == AUTO else check_count("states", self.states),
            horizon=check_count("horizon", self.horizon, 1, MAX_HORIZON),
            stationary=bool(self.stationary),
            learner=check_learner(self.learner),
            alpha=check_traceable("alpha", self.alpha),
            m=check_count("m", self.m, 1, min(self.horizon + 1, MAX_WINDOW)),
            discount=check_number("discount", self.discount, 0, 1),
            beta=self.beta
            if isinstance(self.beta, str | None)
            else check_traceable("beta", self.beta, 0, MAX_SETTING),
            delta=check_traceable("delta", self.delta, 1e-30, 1)
            if is_traced(self.delta)
            else check_probability("delta", self.delta),
            operator_radius=check_traceable("operator_radius", self.operator_radius, 0, MAX_SETTING),
            epsilon=check_traceable("epsilon", self.epsilon, 0, 1),
            growth=check_traceable("growth", self.growth, 0, MAX_SETTING),
            is_endless=self.is_endless,
            may_read_step=self.may_read_step,
        )

    @property
    def task(self) -> Task:
        return Task(self.horizon, self.discount)


def _check_needs_no_horizon(discount: float, stationary: bool, init: Model | None) -> None:
    needs = "needs horizon=, the number of actions in an episode"
    if not stationary:
        raise InputError(f"learning tables for each step {needs}")
    if init is not None and isinstance(system_of(init), Operators):
        raise InputError(f"learning a PSR {needs}")
    if discount == 1:
        raise InputError(f"learning {needs}, or a discount below 1")


def may_size_itself(**asked: Any) -> bool:
    """Whether nothing is asked for that is about a model with a given number of states."""
    return asked.get("stationary") is not False and not sized_settings(asked)


def sized_settings(asked: dict[str, Any]) -> list[str]:
    """Those that were given, of the settings that need a number of states."""
    plain = {"alpha": 0, "m": 1, "covariance": "full", "normal_rewards": False}
    names = "init", "components", "core_actions", *plain
    found = [
        name
        for name in names
        if asked.get(name) is not None and (name not in plain or asked[name] != plain[name])
    ]
    found += ["beta as a rule"] * isinstance(asked.get("beta"), str)
    is_known = (learner := asked.get("learner", LEARNER)) in (LEARNER, "omle", "greedy", "uniform")
    return found + [f"the learner '{learner}'" if isinstance(learner, str) else "an Algorithm"] * (
        not is_known
    )


def _sequences(given: object, world: Spec) -> tuple[tuple[int, ...], ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, list | tuple) for each in given):
        raise InputError(
            f"core_actions must be a list of lists of actions, such as [[0], [1, 0]], not {given!r}"
        )

    def position(action: Label) -> int:
        if action is None:
            return ANY_ACTION
        return int(position_of("action", action, world.names.actions, world.actions, "the world"))

    return tuple(dict.fromkeys(tuple(map(position, each)) for each in given))
