"""Training data: directory layouts, the image cache, synthesis and batching."""
