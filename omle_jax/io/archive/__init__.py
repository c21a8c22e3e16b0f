"""What `save` writes: a schema for each object, and the migration from earlier formats."""
