"""The search for the likeliest model."""
