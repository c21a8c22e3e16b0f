"""What every layer shares: specs, episodes, the buffer, policies, the rollout and errors."""
