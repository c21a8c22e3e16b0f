"""The loop as pure functions: the agent, its parts, `train`, and `ask` and `tell`."""
