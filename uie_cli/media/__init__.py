"""Read and write images and video. No module in this package imports torch."""
