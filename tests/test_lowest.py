"""One use of each dependency. CI also runs this at the lowest versions that pyproject.toml declares."""

import json
from pathlib import Path

import gymnasium
import jax
import pandas as pd
import pytest

import omle_jax as om
from omle_jax.envs.adapters import environment
from tests.oracles import TIGER_OPTIMUM

LOG = "episode,step,action,observation,reward\n1,2024-01-01,a,x,1\n1,2024-01-02,a,y,0\n2,2024-01-01,a,x,1\n"


def test_help_and_planning(command, tiger_file):
    assert "--horizon" in command("plan", "--help").stdout
    words = "plan", tiger_file, "--horizon=3", "--discount=1", "--out=policy", "--out=policy.png", "--json"
    assert json.loads(command(*words).stdout)["value"] == pytest.approx(TIGER_OPTIMUM[3])
    assert "horizon" in command("inspect", "policy").stdout
    assert command("plan", "absent").exit_code == 2


def test_a_log_is_read_and_fitted(command):
    Path("log.csv").write_bytes(LOG.encode("utf-16"))
    (frame := pd.read_csv("log.csv", encoding="utf-16")).to_excel("log.xlsx", index=False)
    assert len(om.Episodes.from_frame(frame)) == len(om.read_log("log.xlsx")) == 2
    assert json.loads(command("fit", "log.csv", "--states=1", "--restarts=1", "--json").stdout)["converged"]


def test_a_game_is_solved():
    paid = [[[[1], [-1]], [[-1], [1]]], [[[-1], [1]], [[1], [-1]]]]
    pennies = om.POMG.from_probs([1], [[[[1]]] * 2] * 2, [[[1]]], state_reward=paid)
    assert om.plan(pennies, 1).value == pytest.approx(0, abs=1e-6)


def test_a_simulator_is_played():
    lake = environment(gymnasium.make("FrozenLake-v1"))
    assert len(lake.play(om.Policy.uniform(4, 3), 2, jax.random.key(0))) == 2


def test_a_config_is_run(command, tiger_file):
    words = "run", tiger_file, "horizon=1", "episodes=8", "learner=uniform", "--json"
    assert json.loads(command(*words).stdout)["optimal_value"] == pytest.approx(-1)
