"""The entry point of `python -m uie_cli`, which torchrun also uses."""

from uie_cli.cli import main

main()
