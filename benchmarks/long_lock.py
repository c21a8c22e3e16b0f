"""The default learner on a lock of 19 steps, 4 actions and α = 0.3, for 5,000 episodes.

python benchmarks/long_lock.py
"""

from _shared import finished, header, row

from omle_jax.core.defaults import LEARNER

LOCK = "env.length=19", "env.actions=4", "episodes=5000", "seeds=[100, 101, 102, 103, 104]"


def main():
    header("Seed", "Regret", "Final value", "Seconds")
    for outcome, _ in finished("lock", *LOCK, f"learner={LEARNER}"):
        facts = outcome.summary()
        row(outcome.seed, f"{facts['regret']:,.0f}", f"{facts['final_value']:.3f}", f"{outcome.seconds:.0f}")


if __name__ == "__main__":
    main()
