"""Random models of every table shape, and answers by enumeration that share no code with the package."""

import itertools
from dataclasses import dataclass

import numpy as np

import omle_jax as om

S, A, O, H = 3, 2, 3, 3  # noqa: E741
LEVELS = np.array([-1.0, 0.5, 2.0])

# stationary, emissions, rewards
SHAPES = [
    (True, "plain", "observation"),
    (False, "plain", "both"),
    (True, "by action", "state"),
    (False, "by action", "distribution"),
    (True, "by action, first", "distribution"),
    (False, "by action, first", "both"),
]


def shape_id(shape):
    return f"{'tied' if shape[0] else 'per-step'}, {shape[1]}, {shape[2]}"


@dataclass
class Reference:
    """A model as the arguments of `from_probs`, read entry by entry."""

    given: dict

    @classmethod
    def random(cls, shape, seed=0, zeros=True):
        stationary, emissions, rewards = shape
        rng = np.random.default_rng(seed)
        steps, seen = ((), ()) if stationary else ((H,), (H + 1,))

        def rows(*sizes):
            mass = rng.exponential(size=sizes) + 0.05
            mass *= (rng.random(sizes) > 0.2 * zeros) | (mass == mass.max(-1, keepdims=True))
            return mass / mass.sum(-1, keepdims=True)

        given = {"start": rows(S), "transition": rows(*steps, A, S, S), "stationary": stationary}
        given["emission"] = rows(*seen, S, O) if emissions == "plain" else rows(*steps, A, S, O)
        if "first" in emissions:
            given["first_emission"] = rows(S, O)
        if rewards in ("observation", "both"):
            given["reward"] = rng.normal(size=(*seen, O))
        if rewards in ("state", "both"):
            given["state_reward"] = rng.normal(size=(*steps, A, S))
        if rewards == "distribution":
            given |= {"reward_probs": rows(*steps, A, S, len(LEVELS)), "reward_values": LEVELS}
        return cls(given)

    def model(self):
        return om.POMDP.from_probs(**self.given)

    def table(self, name, index):
        table = self.given.get(name)
        return table if table is None or self.given["stationary"] else table[index]

    @property
    def by_action(self):
        return self.given["emission"].ndim == (3 if self.given["stationary"] else 4)

    def shows(self, t, action):
        """The [S, O] table of o_t, or None if nothing is shown."""
        if not self.by_action:
            return self.table("emission", t)
        return self.given.get("first_emission") if t == 0 else self.table("emission", t - 1)[action]

    def pays(self, t, action):
        """The expected reward in each state of action number t, from 0."""
        if "reward_probs" in self.given:
            return self.table("reward_probs", t)[action] @ LEVELS
        return self.table("state_reward", t)[action] if "state_reward" in self.given else np.zeros(S)

    def bonus(self, t, observation):
        return (
            0 if observation is None or "reward" not in self.given else self.table("reward", t)[observation]
        )

    def paths(self, observations, actions, rewards=None):
        """The joint probability of the episode and each path of states, with an axis for each step."""
        joint = np.zeros((S,) * len(observations))
        for path in np.ndindex(joint.shape):
            probability = self.given["start"][path[0]]
            for t, action in enumerate(actions):
                probability *= self.table("transition", t)[action, path[t], path[t + 1]]
                if rewards is not None and "reward_probs" in self.given:
                    probability *= self.table("reward_probs", t)[
                        action, path[t], list(LEVELS).index(rewards[t])
                    ]
            for t, observation in enumerate(observations):
                if observation is not None:
                    probability *= self.shows(t, actions[t - 1] if t else None)[path[t], observation]
            joint[path] = probability
        return joint

    def belief(self, t, observations, actions, rewards=None):
        joint = self.paths(observations, actions, rewards)
        return np.moveaxis(joint, t, 0).reshape(S, -1).sum(1) / joint.sum()

    def episodes(self, count, seed=0):
        """Possible episodes of mixed lengths with missing observations, as lists."""
        rng, found = np.random.default_rng(seed), []
        while len(found) < count:
            length = H if not found else rng.integers(H + 1)
            seen = [None if rng.random() < 0.2 else int(rng.integers(O)) for _ in range(length + 1)]
            seen[0] = None if self.shows(0, None) is None else seen[0]
            episode = seen, rng.integers(A, size=length).tolist(), rng.choice(LEVELS, length).tolist()
            found += [episode] if self.paths(*episode).sum() > 0 else []
        return found

    def openings(self):
        """Each o_0 with P(o_0, s_0)."""
        start, shown = self.given["start"], self.shows(0, None)
        return [(None, start)] if shown is None else [(o, start * shown[:, o]) for o in range(O)]

    def outcomes(self, t, mass, action):
        predicted = mass @ self.table("transition", t)[action]
        return [(o, predicted * self.shows(t + 1, action)[:, o]) for o in range(O)]

    def value(self, choose, horizon=H, discount=1.0):
        """The return over the tree of histories. `choose(history, worths)` merges the actions' worths."""

        def onward(history, mass):
            t = len(history) // 2
            if t == horizon:
                return 0.0
            worths = [
                mass @ self.pays(t, a)
                + sum(
                    after.sum() * self.bonus(t + 1, o) + discount * onward((*history, a, o), after)
                    for o, after in self.outcomes(t, mass, a)
                )
                for a in range(A)
            ]
            return choose(history, np.array(worths))

        return sum(mass.sum() * self.bonus(0, o) + onward((o,), mass) for o, mass in self.openings())

    def optimum(self, horizon=H, discount=1.0):
        return self.value(lambda _, worths: worths.max(), horizon, discount)

    def revealing(self, m):
        """The least σ_S, from m-step matrices written out row by row."""
        moves = m if self.by_action else m - 1
        least = np.inf
        for t in range(1 if self.given["stationary"] else H - moves + 1):
            rows = []
            for actions, seen in itertools.product(np.ndindex((A,) * moves), np.ndindex((O,) * m)):
                mass = np.eye(S) if self.by_action else np.diag(self.shows(t, None)[:, seen[0]])
                for k, (action, o) in enumerate(zip(actions, seen[m - moves :], strict=True)):
                    mass = self.outcomes(t + k, mass, action)[o][1]
                rows.append(mass.sum(1))
            least = min(least, np.linalg.svd(np.array(rows), compute_uv=False)[S - 1])
        return least


def as_data(episodes, **fields):
    observations, actions, rewards = zip(*episodes, strict=True)
    return om.Episodes.from_lists(observations, actions, rewards=rewards, **fields)


def model_m():
    """The two-state model whose answers are worked out in the tests that use it."""
    return om.POMDP.from_probs(
        start=[0.6, 0.4],
        transition=[[[0.7, 0.3], [0.2, 0.8]], [[0.1, 0.9], [0.6, 0.4]]],
        emission=[[0.9, 0.1], [0.3, 0.7]],
    )


TIGER = """\
# Two doors: listening costs 1 and is right 85% of the time.
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right

T: listen
identity
T: open-left
uniform
T: open-right
uniform

O: listen
0.85 0.15
0.15 0.85
O: open-left
uniform
O: open-right
uniform

R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-left : right : * : * 10
R: open-right : left : * : * 10
R: open-right : right : * : * -100
"""
TIGER_OPTIMUM = {3: 2.72, 6: 5.61881875}  # from pomdp-solve
