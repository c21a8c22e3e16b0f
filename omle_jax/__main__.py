from omle_jax.cli.app import app
from omle_jax.experiments.cache import keep_compiled_programs


def main() -> None:
    keep_compiled_programs()
    app(prog_name="omle-jax")


if __name__ == "__main__":
    main()
