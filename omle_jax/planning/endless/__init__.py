"""Planning without a horizon."""
