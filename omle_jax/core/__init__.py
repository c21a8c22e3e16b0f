"""Episodes, the model and policy interfaces, and errors."""
