from omle_jax.cli.app import app

app(prog_name="omle-jax")
