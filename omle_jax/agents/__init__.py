"""From a confidence set to the policy that is played."""
