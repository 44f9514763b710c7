"""Pure tensor functions. Images are float tensors (N, C, H, W) in [0, 1]."""
