"""The networks, the model around them, and their checkpoints."""
