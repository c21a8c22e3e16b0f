"""Input past a limit is refused at once. Run as a program, this tries that with little memory to spare."""

import resource
import signal
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.experiments.config.reading import read_config

HUGE, KEY = 10**9, jax.random.key(0)
TABLES = "\nT: * identity\nO: * uniform\n"


def from_text(read, text):
    Path("file").write_text(text)
    return read("file")


def of_size(read, size):
    with open("file", "wb") as file:
        file.write(b"states: 2\n")
        file.truncate(size)
    return read("file")


def configured(*overrides):
    return read_config(overrides[0], overrides[1:]).resolved()


def normal(means, **options):
    return om.GaussianPOMDP.from_probs([1], [[[1]]], means, np.ones_like(means), **options)


def attempts():
    world, game, policy = om.worlds.riverswim(), om.worlds.dectiger(), om.Policy.uniform(2, 3)
    data = om.simulate(world, policy, 2, KEY)
    return [
        lambda: from_text(om.read_pomdp, f"states: {HUGE}\nactions: 2\nobservations: 2{TABLES}"),
        lambda: from_text(om.read_pomdp, f"states: 1\nactions: {HUGE // 10}\nobservations: 1{TABLES}"),
        lambda: from_text(om.read_game, "agents: 3\nstates: 1\nactions:\n999\n999\n999\n"),
        lambda: from_text(om.read_log, f"episode,step,action,observation\n0,0,,a\n0,{HUGE},go,b\n"),
        lambda: of_size(om.read_pomdp, HUGE),
        lambda: of_size(read_config, HUGE),
        lambda: om.from_openspiel("go"),
        lambda: om.plan(world, HUGE),
        lambda: om.plan(game, HUGE),
        lambda: om.plan(om.worlds.gaussian_lock(2, 2, 1, KEY), 2, regions=HUGE),
        lambda: om.revealing(world, HUGE),
        lambda: om.simulate(world, policy, HUGE, KEY),
        lambda: om.simulate(game, [om.Policy.uniform(3, 2)] * 2, HUGE, KEY),
        lambda: om.Episodes.from_lists([[0] * 10**5, *[[0]] * 10**4]).observations,
        lambda: om.Episodes.from_lists([[[0.5] * 999] * 999, *[[None]] * 999]).observations,
        lambda: om.simulate(normal(np.zeros((1, 999))), om.Policy.uniform(1, 99), 10**5, KEY),
        lambda: normal(np.zeros((10**4, 10, 1)), stationary=False),
        lambda: om.FactoredMDP.of([[0] * 40], 2, start=[1, 0], reward=[0, 1]),
        lambda: om.Policy.uniform(2, HUGE),
        lambda: om.Policy.uniform(HUGE, 2),
        lambda: om.Policy.fixed([HUGE]),
        lambda: om.Policy.reactive([0, 1], HUGE),
        lambda: om.fit(data, HUGE, key=KEY),
        lambda: om.fit(data, 2, restarts=HUGE, key=KEY),
        lambda: om.fit(data, 2, observations=HUGE, key=KEY),
        lambda: om.fit(om.Episodes.from_lists([[HUGE]]), 2, key=KEY),
        lambda: om.fit(om.Episodes.from_lists([[[0.5], [1.5]]]), 2, components=HUGE, key=KEY),
        lambda: om.compare_states(data, range(1, HUGE), key=KEY),
        lambda: om.learn(world, horizon=3, episodes=HUGE, key=KEY),
        lambda: om.learn(world, horizon=HUGE, episodes=1, key=KEY),
        lambda: om.learn(world, horizon=3, states=HUGE, episodes=1, key=KEY),
        lambda: om.Learner.start(actions=HUGE, observations=2, horizon=2, key=KEY),
        lambda: om.Learner.start(actions=2, dimensions=HUGE, states=2, horizon=2, key=KEY),
        lambda: om.KrausPSR.of(HUGE, 2, 2),
        lambda: om.PSR.from_pomdp(world).conditioning(HUGE),
        lambda: om.FactoredMDP.of([[0]] * 40, 2, start=np.ones(1), reward=np.ones(1)),
        lambda: om.worlds.lock(HUGE, 2, 0.5, KEY),
        lambda: om.worlds.multistep_lock(HUGE, 2, 2, KEY),
        lambda: om.worlds.gaussian_lock(2, HUGE, 0.5, KEY),
        lambda: om.worlds.random_game(16, 2, 99, 2, 0, KEY),
        lambda: configured("lock", f"env.actions={HUGE}"),
        lambda: configured("lock", f"seeds={HUGE}"),
        lambda: configured("random", f"env.states={HUGE}"),
        lambda: configured("factored_mdp", f"env.factors={HUGE}"),
        lambda: configured("linear_mdp", f"env.features={HUGE}"),
        lambda: configured("sparse_bandit", f"env.features={HUGE}"),
    ]


def main():
    cases = attempts()
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))  # for a loop that no signal can break
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    for attempt in cases:
        try:
            signal.setitimer(signal.ITIMER_PROF, 10, 0.1)
            attempt()
        except om.InputError:
            pass
        except (Exception, KeyboardInterrupt) as error:
            print(f"line {attempt.__code__.co_firstlineno}: {error!r:.200}", flush=True)
        else:
            print(f"line {attempt.__code__.co_firstlineno}: accepted", flush=True)
    print("done")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_what_is_too_large_is_refused_before_it_is_allocated(started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert started(__file__).communicate(timeout=400)[0].decode() == "done\n"


if __name__ == "__main__":
    main()
