"""Writes a small file of each kind in the current format version: python -m tests.io.fixtures"""

import contextlib
from pathlib import Path

import jax
import numpy as np

import omle_jax as om
from omle_jax.core.ragged import joined_groups
from omle_jax.envs import structured
from omle_jax.experiments.config.reading import read_config
from omle_jax.experiments.results import Results
from omle_jax.experiments.runs import run_missing
from omle_jax.experiments.training import Training
from omle_jax.io.saved import FORMAT_VERSION
from tests.io.test_game_files import EFG

VERSIONS = Path(__file__).parent / "saved"
KEY = jax.random.key(0)
WORLD = om.POMDP.from_probs(
    start=[0.6, 0.4],
    transition=[[[0.7, 0.3], [0.2, 0.8]], [[0.1, 0.9], [0.6, 0.4]]],
    emission=[[0.9, 0.1], [0.3, 0.7]],
    reward=[0, 1],
    action_names=["stay", "go"],
    observation_names=["dark", "light"],
)
EPISODE = om.Episodes.from_lists([["dark", "light", "light"]], [["stay", "go"]], rewards=[[1, 1]])
PARTS = {"test": om.parts.categorical(WORLD.emission, ["neg", "pos"]), "visits": om.parts.poisson([1, 2])}
PANEL = {"episode": ["ann"], "step": [2024], "test": ["pos"], "visits": [0], "age": [0]}


def under_way(world, **settings):
    """A learner with a round that was asked for and not yet told."""
    training = Training.of(world, 1000, KEY, reward_range=None, growth=1.0, **settings)
    while len((learner := training.learner).history) < 2:
        training.play_round()
    run = learner.result()
    learner.ask()
    return learner, run


def objects():
    gaussian, tree = om.worlds.gaussian_lock(1, 2, 0.5, KEY), om.read_game("tree.efg")
    game = om.POMG.from_probs(
        [1.0], np.ones((2, 2, 1, 1)), np.ones((1, 1, 1)), state_reward=[np.eye(2)[..., None]] * 2
    )
    made = {
        "pomdp": WORLD,
        "sparse": om.SparsePOMDP.from_probs(WORLD.start, WORLD.transition, WORLD.emission, reward=[0, 1]),
        "gaussian": gaussian,
        "psr": om.PSR.from_pomdp(WORLD),
        "kraus": om.KrausPSR.of(2, 2, 2, reward=[0, 1]),
        "factored": structured.factored_mdp(2, 2, KEY),
        "linear": structured.linear_mdp(3, 2, 2, KEY),
        "bandit": structured.sparse_bandit(3, 2, 1, KEY),
        "custom": om.worlds.Tiger(),
        "mixed": om.MixedPOMDP.from_probs(WORLD.start, WORLD.transition, PARTS).with_effects({"age": [0, 1]}),
        "episodes": EPISODE,
        "log": om.Episodes.from_frame(PANEL, observation=["test"], counts=["visits"], covariates=["age"]),
        "ragged": joined_groups([om.Episodes.from_lists([[0]]), om.Episodes.from_lists([[0, 1, 1]])]),
        "far_episodes": om.Episodes.from_arrays([[[1.7e9], [1.7e9 + 0.5]]]),
        "policy": om.Policy.reactive({"dark": "go", "light": "stay"}, 2),
        "endless_policy": om.Policy.reactive({"dark": "go", "light": "stay"}, None, discount=0.9),
        "controller": om.Controller.random(2, ["stay", "go"], ["dark", "light"], KEY, discount=0.9),
        "plan": om.plan(WORLD, discount=0.5, sweeps=1),
        "vector_policy": om.Policy.reactive([0, 1], 1).with_regions([[-1.0], [1.0]]),
        "fit": om.fit(om.simulate(WORLD, om.Policy.uniform(2, 2), 20, KEY), init=WORLD, prior=0.5, key=KEY),
        "pomg": game,
        "tree": tree,
        "strategy": tree.strategy(0, {"choice": "in"}),
        "joint_policy": om.plan(tree).policy,
    }
    for name, world, settings in (
        ("omle", WORLD, {"horizon": 2, "learner": "omle", "beta": "sequential"}),
        ("oom_ucb", WORLD, {"horizon": 2, "learner": "oom_ucb"}),
        ("auto", WORLD, {"horizon": 2, "states": "auto"}),
        ("pomg", game, {"horizon": 1, "learner": "omle_eq"}),
        ("tree", tree, {"learner": "omle_eq"}),
    ):
        made[f"{name}_learner"], made[f"{name}_run"] = under_way(world, **settings)
    return made


def main():
    (folder := VERSIONS / str(FORMAT_VERSION)).mkdir(parents=True)
    with contextlib.chdir(folder):
        Path("tree.efg").write_text(EFG, encoding="utf-8")
        for name, each in (made := objects()).items():
            om.save(each, f"{name}.safetensors")
        om.export(made["policy"], "policy.json")
        config = read_config("dectiger", ["horizon=1", "episodes=6", "learner=uniform", "seeds=1"])
        run_missing([Results(config.resolved(), Path("game_results"))])
        config = read_config(
            "random", ["env.states=1", "horizon=1", "episodes=6", "learner=uniform", "seeds=1"]
        )
        run_missing([Results(config.resolved(), Path("results"))])
        Path("tree.efg").unlink()


if __name__ == "__main__":
    main()
