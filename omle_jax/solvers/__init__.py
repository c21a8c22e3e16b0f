"""The searches: for the likeliest model, and within a confidence set."""
