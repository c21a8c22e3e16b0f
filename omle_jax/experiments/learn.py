"""`learn`: hide a world behind the environment interface, and run the loop in it."""

from collections.abc import Callable

from jaxtyping import PRNGKeyArray

from omle_jax.base.errors import InputError, check_key
from omle_jax.base.tables import tables_of
from omle_jax.envs.simulated import Simulated
from omle_jax.learning import loop
from omle_jax.learning.loop import Round, Run
from omle_jax.learning.settings import DEFAULT_GROWTH, Settings
from omle_jax.models.pomdp import POMDP


def learn(
    env: POMDP,
    *,
    episodes: int,
    key: PRNGKeyArray,
    states: int | None = None,
    horizon: int | None = None,
    learner: str = "omle",
    alpha: float = 0.0,
    m: int = 1,
    stationary: bool | None = None,
    discount: float = 1.0,
    beta: float | None = None,
    growth: float = DEFAULT_GROWTH,
    on_round: Callable[[Round], None] | None = None,
) -> Run:
    """Learn to act in `env` from play alone.

    Args:
        env: the world. The learner sees its sizes, its rewards on observations, the range of its other
            rewards and the episodes played, and none of its probabilities.
        episodes: how many to play, exploration included.
        key: the source of all randomness.
        states: of the learner's models; by default as many as `env` has.
        horizon: the number of actions in an episode; by default as many as `env` has tables for.
        learner: "omle", "greedy" or "uniform".
        alpha: the least σ_S that a model may have.
        m: the number of observations within which σ_S is measured.
        stationary: whether the steps share their tables; by default as in `env`.
        discount: the weight of each reward relative to the one before.
        beta: the radius of the confidence set, in nats. By default it grows with the log of the episodes.
        growth: each round's episodes, as a share of those so far. 0 plays one a round, as in the papers.
        on_round: called with each round's record as soon as it ends.
    """
    if not isinstance(env, POMDP):
        raise InputError(f"env must be a POMDP, not {type(env).__name__}")
    horizon = env.horizon if horizon is None else horizon
    if horizon is None:
        raise InputError("learn needs horizon=, the number of actions in an episode")
    settings = Settings(
        learner=learner,
        states=env.states if states is None else states,
        horizon=horizon,
        episodes=episodes,
        alpha=alpha,
        m=m,
        stationary=env.stationary if stationary is None else bool(stationary),
        discount=discount,
        beta=beta,
        growth=growth,
    )
    tables_of(env).check_horizon("an episode", horizon)
    return loop.run(Simulated(env), settings, check_key(key), on_round)
