"""Training and fine-tuning. `run.run_training` is the entry point."""
