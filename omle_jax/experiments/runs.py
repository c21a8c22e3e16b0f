"""Running every seed that some configs' folders still lack, from its checkpoint if it has one."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import jax
import msgspec
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.agents.lanes import Lanes, program_of
from omle_jax.core.devices import double_precision
from omle_jax.experiments import hosts
from omle_jax.experiments.config.imports import described, imported_learner
from omle_jax.experiments.config.schema import Config
from omle_jax.experiments.config.worlds import World
from omle_jax.experiments.game_scoring import game_outcome
from omle_jax.experiments.interrupts import raising_on_ctrl_c
from omle_jax.experiments.programs import Programs
from omle_jax.experiments.results import AnyLearner, Results
from omle_jax.experiments.scoring import Scorer
from omle_jax.experiments.training import Pace, Training
from omle_jax.games.learning.records import GameRun

Advance = Callable[[int, str], None]  # told the episodes just done, and a word on them

_CHECKPOINT_SECONDS = 5.0  # by the clock
_CHECKPOINT_SHARE = 0.05  # of a seed's time, at most


class Follower(Protocol):
    """Is told of one seed as it goes on."""

    def update(self, learner: AnyLearner, truth: Callable[[], object]) -> None: ...

    def finish(self) -> None:
        """Its results are in the folder, perhaps from an earlier command."""


Followers = Sequence[Callable[[Results, int], Follower]]  # each makes one for a seed


def run_missing(
    studies: Sequence[Results],
    advance: Advance = lambda *_: None,
    keep_going: bool = False,
    followers: Followers = (),
) -> None:
    """With `keep_going`, an error is recorded in its seed's folder and the others go on."""
    everyone = _seeds_of(studies)
    own = hosts.share(everyone)
    for results, seed in own:
        results.forget_error(seed)
    hosts.meet()
    scorers = {results: Scorer() for results in studies}
    seeds = [
        _Seed(
            results, seed, scorers[results], advance, keep_going, [each(results, seed) for each in followers]
        )
        for results, seed in own
    ]
    programs = Programs()
    with raising_on_ctrl_c():
        for alike in _by_program(seeds):
            _run_together(deque(alike), programs)
            programs.end_shape()
    hosts.wait_until(lambda: all(results.is_settled(seed) for results, seed in everyone))


def own_episodes(studies: Sequence[Results]) -> int:
    """How many this process is to play."""
    return sum(results.config.episodes for results, _ in hosts.share(_seeds_of(studies)))


def keys_of(seed: int) -> PRNGKeyArray:
    """For its world, its learner, and trying its policies in a simulator."""
    return jax.random.split(jax.random.key(seed), 3)


def training_for(config: Config, world: World, key: PRNGKeyArray) -> Training:
    """For a resolved config."""
    settings = msgspec.structs.asdict(config.learner)
    del settings["model"]
    settings |= {"init": world.init, "horizon": world.horizon, "reward_range": world.reward_range}
    learner = imported_learner(settings.pop("name"))
    return Training.of(world.env, config.episodes, key, discount=config.discount, learner=learner, **settings)


def _seeds_of(studies: Sequence[Results]) -> list[tuple[Results, int]]:
    return [(results, seed) for results in studies for seed in results.config.seed_list]


def _by_program(seeds: list["_Seed"]) -> list[list["_Seed"]]:
    """Seeds whose configs differ only in numbers that are not compiled in."""
    groups: dict[Hashable, list[_Seed]] = {}
    for seed in seeds:
        groups.setdefault(seed.results.config.shape, []).append(seed)
    return list(groups.values())


def _run_together(waiting: deque["_Seed"], programs: Programs) -> None:
    """As a seed ends, the next takes its lane."""
    count, lanes, pace = len(waiting), None, Pace()
    running: list[_Seed] = []
    while waiting or running:
        while waiting and len(running) < (lanes.size if lanes else 1):
            programs.make_room()
            with (seed := waiting.popleft()).at_work():
                seed.begin()
                while seed.is_running and not seed.training.is_compiled:
                    seed.training.play_round()
                    seed.report()
                    programs.make_room()
            if seed.is_running:
                running.append(seed)
                lanes = lanes or Lanes.for_runs(count, seed.training.learner)
        if lanes is None or not running:
            continue
        # A learner that has grown needs another program, and takes turns with the others.
        needed = [program_of(seed.training.learner, seed.training.env) for seed in running]
        alike = [seed for seed, program in zip(running, needed, strict=True) if program == needed[0]]
        began, results = time.perf_counter(), []
        with _failing(alike):
            results = pace.advance(lanes, [seed.training for seed in alike])
        seconds = (time.perf_counter() - began) / -(-len(alike) // lanes.devices)
        for seed, rounds in zip(alike, results, strict=False):
            with seed.at_work(seconds):
                seed.training.run = seed.training.learner.absorb(rounds)
                seed.report(lanes.width)
            programs.make_room()
        running = [seed for seed in running if seed.is_running]


@contextmanager
def _failing(seeds: list["_Seed"]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's simulator or selector may raise anything
        # submitit ends a job that is out of time by raising wherever the job happens to be.
        if not seeds[0].keeps_going or type(error).__module__.startswith("submitit."):
            raise
        for seed in seeds:
            seed.results.fail(seed.seed, described(error))
            seed.is_running = False


class _Seed:
    training: Training

    def __init__(
        self,
        results: Results,
        seed: int,
        scorer: Scorer,
        advance: Advance,
        keeps_going: bool,
        followers: list[Follower],
    ) -> None:
        self.results, self.seed, self.scorer, self.advance = results, seed, scorer, advance
        self.followers = followers
        self.keeps_going, self.is_running, self.reported = keeps_going, False, 0
        self.seconds, self.began = 0.0, 0.0

    @contextmanager
    def at_work(self, further_seconds: float = 0) -> Iterator[None]:
        """What happens inside counts in the seed's time, and an error there is the seed's."""
        self.began = time.perf_counter() - further_seconds
        with _failing([self]):
            yield
        self.seconds = self._seconds_now()

    def begin(self) -> None:
        config = self.results.config
        if self.results.outcome(self.seed):
            for follower in self.followers:
                follower.finish()
            return self.advance(config.episodes, "done before")
        self.kept_at, self.seconds_kept = time.perf_counter(), 0.0
        self.world_key, learner_key, self.trial_key = keys_of(self.seed)
        self.world = self.results.world(self.world_key)
        self.training, self.is_running = training_for(config, self.world, learner_key), True
        if kept := self.results.checkpoint(self.seed, self.world.init):
            self.training.learner, self.seconds = kept
            self.reported, self.seconds_kept = kept[0].episodes, self.seconds
            self.advance(self.reported, "resuming")

    def report(self, lanes: int = 1) -> None:
        learner, run, used = self.training.learner, self.training.run, self._seconds_now()
        if learner.episodes > self.reported:
            returns = ", ".join(f"{each:.3g}" for each in np.ravel(learner.history[-1].mean_return))
            self.advance(learner.episodes - self.reported, f"return {returns}")
            self.reported = learner.episodes
        if run is not None:
            truth = self._truth()
            scores = (
                game_outcome(self.results.config, self.seed, run, truth, self.trial_key, used)
                if isinstance(run, GameRun)
                else self.scorer.outcome(self.seed, run, truth, self.trial_key, used)
            )
            self.results.finish(run, scores, self.world.env, lanes)
            for follower in self.followers:
                follower.finish()
            self.is_running = False
            del self.training, self.world, self.followers
            return
        is_affordable = self.results.seconds_to_keep <= _CHECKPOINT_SHARE * (used - self.seconds_kept)
        if is_affordable and time.perf_counter() >= self.kept_at + _CHECKPOINT_SECONDS:
            self.results.keep(self.seed, learner, used)
            self.kept_at, self.seconds_kept = time.perf_counter(), used
        paused = time.perf_counter()
        for follower in self.followers:
            follower.update(learner, self._truth)
        self.began += time.perf_counter() - paused  # or watching a seed would change its `seconds`

    def _truth(self) -> object:
        with double_precision():
            return (self.results.world(self.world_key) if self.world.is_repeatable else self.world).env

    def _seconds_now(self) -> float:
        return self.seconds + time.perf_counter() - self.began
