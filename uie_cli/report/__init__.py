"""The review page of `--report`, and its preview images."""
