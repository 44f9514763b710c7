"""Consistency of corrections across video frames and image sequences."""
