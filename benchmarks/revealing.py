"""Whether the penalty holds σ_S at α where the free fit falls below it, and what that costs.

python benchmarks/revealing.py
"""

import jax
from _shared import header, row

import omle_jax as om

SIZES = [(2, 2, 3), (3, 2, 4), (4, 3, 6)]
ALPHAS, SEEDS, HORIZON = (0.3, 0.6), 4, 5


def case(size, alpha, seed):
    """The worlds are drawn with no constraint, so most break it."""
    world_key, play_key, key = jax.random.split(jax.random.key(seed), 3)
    world = om.worlds.random(*size, 0, world_key)
    data = om.simulate(world, om.Policy.uniform(world.actions, HORIZON), 1000, play_key)
    free, held = (om.fit(data, world.states, alpha=bound, key=key) for bound in (0, alpha))
    run = om.learn(world, horizon=HORIZON, episodes=100, alpha=alpha, learner="omle", key=key)
    optimistic = min(played.revealing for played in run.history[1:])
    return free.revealing, held.revealing, optimistic, free.log_likelihood - held.log_likelihood


def main():
    header(
        "S, A, O", "α", "Free fits below α", "Least σ_S: free", "penalised", "optimistic", "Most nats lost"
    )
    for size in SIZES:
        for alpha in ALPHAS:
            free, held, optimistic, lost = zip(
                *(case(size, alpha, seed) for seed in range(SEEDS)), strict=True
            )
            below = sum(sigma < alpha for sigma in free)
            least = (f"{min(sigmas):.4f}" for sigmas in (free, held, optimistic))
            sizes = ", ".join(map(str, size))
            row(sizes, alpha, f"{below} of {SEEDS}", *least, f"{max(lost):.1f}")


if __name__ == "__main__":
    main()
