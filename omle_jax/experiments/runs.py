"""Running every seed that some configs' folders still lack, from its checkpoint if it has one."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents import loop
from omle_jax.core.calls import Work
from omle_jax.core.errors import InputError
from omle_jax.experiments import hosts
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.config.worlds import World
from omle_jax.experiments.game_scoring import game_outcome
from omle_jax.experiments.learn import newcomer
from omle_jax.experiments.results import Results
from omle_jax.experiments.scoring import Scorer
from omle_jax.experiments.together import Job, together, width_for
from omle_jax.games.learning.records import GameRun

Advance = Callable[[int, str], None]  # told the episodes just done, and a word on them

_CHECKPOINT_SECONDS = 5.0
_CHECKPOINT_SHARE = 0.05  # of a run's time, at most


def run_missing(
    studies: Sequence[Results], advance: Advance = lambda *_: None, keep_going: bool = False
) -> None:
    """With `keep_going`, an error is recorded in its seed's folder and the others go on."""
    everyone = _seeds_of(studies)
    own = hosts.share(everyone)
    for results, seed in own:
        results.forget_error(seed)
    hosts.meet()
    scorers = {results: Scorer(results.config.env) for results in studies}
    jobs = (_Seed(results, seed, scorers[results], advance).job(keep_going) for results, seed in own)
    together(jobs, width_for(len(own)))
    hosts.wait_until(lambda: all(results.is_settled(seed) for results, seed in everyone))


def own_episodes(studies: Sequence[Results]) -> int:
    """How many this process is to play."""
    return sum(results.config.episodes for results, _ in hosts.share(_seeds_of(studies)))


def newcomer_of(config: Config, world: World, key: PRNGKeyArray) -> tuple[Any, loop.Loop, PRNGKeyArray]:
    """`newcomer`, for a resolved config."""
    settings = msgspec.structs.asdict(config.learner)
    del settings["model"]
    return newcomer(
        world.env,
        key,
        world.init,
        horizon=world.horizon,
        reward_range=world.reward_range,
        discount=config.discount,
        learner=settings.pop("name"),
        **settings,
    )


def _seeds_of(studies: Sequence[Results]) -> list[tuple[Results, int]]:
    return [(results, seed) for results in studies for seed in results.config.seed_list]


def _described(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


class _Seed:
    def __init__(self, results: Results, seed: int, scorer: Scorer, advance: Advance) -> None:
        self.results, self.seed, self.scorer, self.advance = results, seed, scorer, advance
        self.seconds, self.next_checkpoint = 0.0, _CHECKPOINT_SECONDS

    def job(self, keep_going: bool) -> Job:
        return Job(self._recording_errors() if keep_going else self._work(), self._charge)

    def _charge(self, seconds: float) -> None:
        self.seconds, self.charged_at = self.seconds + seconds, time.perf_counter()

    def _seconds_now(self) -> float:
        """The work resumes just after a charge, and a game tree's never pauses for another."""
        return self.seconds + time.perf_counter() - self.charged_at

    def _recording_errors(self) -> Work[None]:
        try:
            yield from self._work()
        except Exception as error:  # a user's simulator may raise anything
            self.results.fail(self.seed, _described(error))

    def _work(self) -> Work[None]:
        config, self.charged_at = self.results.config, time.perf_counter()
        if self.results.outcome(self.seed):
            return self.advance(config.episodes, "done before")
        world_key, learner_key, trial_key = jax.random.split(jax.random.key(self.seed), 3)
        env, learner, play_key = newcomer_of(config, world := config.world(world_key), learner_key)
        if kept := self.results.checkpoint(self.seed, world.init):
            learner, self.seconds = kept
            self.advance(learner.episodes, "resuming")
        run = yield from loop.run(
            env, learner, config.episodes, play_key, lambda done: self._after(done, learner)
        )
        score = partial(game_outcome, config) if isinstance(run, GameRun) else self.scorer.outcome
        self.results.finish(
            run, score(self.seed, run, (world_key, trial_key), self._seconds_now()), world.env
        )

    def _after(self, done: Any, learner: loop.Loop) -> None:
        self.advance(
            done.episodes, "return " + ", ".join(f"{each:.3g}" for each in np.ravel(done.mean_return))
        )
        if (used := self._seconds_now()) >= self.next_checkpoint:
            self.results.keep(self.seed, learner, used)
            pause = max(_CHECKPOINT_SECONDS, (self._seconds_now() - used) / _CHECKPOINT_SHARE)
            self.next_checkpoint = used + pause
