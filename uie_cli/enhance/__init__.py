"""Enhancing one image. pipeline.py has the stages, from top to bottom."""
