"""The bundled checkpoints. This directory is installed as `uie_cli.weights`."""
