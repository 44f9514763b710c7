"""Image quality metrics, and the scoring and comparison behind `uie evaluate`."""
