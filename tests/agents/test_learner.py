import dataclasses

import jax
import numpy as np
import pytest

import omle_jax as om

KEY = jax.random.key(0)
TIGER = om.worlds.tiger(0.4)


def started(**settings):
    return om.Learner.start(
        actions=TIGER.names.actions, observations=TIGER.names.observations, horizon=9, key=KEY, **settings
    )


def test_a_learner_saved_between_ask_and_tell_goes_on_as_if_it_were_not(tmp_path):
    steady, resumed = (started(init=om.worlds.Tiger(), discount=0.99) for _ in range(2))
    for learner in (steady, resumed):
        learner.tell(om.simulate(TIGER, om.Policy.uniform(3, 9), 20, KEY))
    for number in range(4):
        for learner in (steady, resumed):
            played = om.simulate(TIGER, learner.ask().policy, 5, jax.random.key(number))
            if learner is resumed:
                om.save(learner, tmp_path / "learner")
                learner = resumed = om.load(tmp_path / "learner", like=om.worlds.Tiger())
            learner.tell(played)
    assert (resumed.episodes, len(resumed.history)) == (40, 4)
    np.testing.assert_array_equal(resumed.history, steady.history)
    assert resumed.result().model.theta == steady.result().model.theta
    with pytest.raises(om.InputError, match="like=Tiger"):
        om.load(tmp_path / "learner")


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        (om.Episodes.from_lists([[0, 0]], [[0]]), "with their rewards"),
        (om.Episodes.from_lists([[0] * 11], [[0] * 10], rewards=[[0] * 10]), "the horizon is 9"),
        (
            om.Episodes.from_lists([["hear-left", "roar"]], [["listen"]], rewards=[[0]]),
            "no observation 'roar'",
        ),
        (om.Episodes.from_lists([[0, 0]], [[3]], rewards=[[0]]), "actions 0 to 2"),
    ],
)
def test_episodes_that_are_refused_change_nothing(episodes, message):
    learner = started(states=2)
    asked = learner.ask()
    with pytest.raises(om.InputError, match=message):
        learner.tell(episodes)
    assert learner.episodes == 0
    assert learner.ask().policy is asked.policy


def test_a_late_first_termination_keeps_the_forecast_and_the_rounds():
    learner = om.Learner.start(
        actions=1,
        observations=2,
        states=1,
        horizon=2,
        key=KEY,
        learner=om.Algorithm(om.selectors.Uniform()),
        beta="sequential",
    )
    steady = om.Episodes.from_lists([[0, 0, 0]], rewards=[[0, 0]], weights=[10])
    for copies in (1, 100):
        learner.ask()
        learner.tell(dataclasses.replace(steady, weights=copies * steady.weights))
    before = float(learner.state.estimate.forecast)
    learner.ask()
    learner.tell(om.Episodes.from_lists([[0, 1]], rewards=[[0]], terminated=[True]))
    assert before - 20 < learner.state.estimate.forecast < before
    assert learner.state.tried.episodes[:4].tolist() == [1000, 10, 1, 0]
    assert learner.result().model.names.observations == ("0", "1", "(end)")
