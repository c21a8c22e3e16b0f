"""The loop as pure functions: the agent, its parts, `train`, and `ask` and `tell`."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["explorers", "radii", "selectors"])  # which are public
