"""Color spaces on NumPy arrays: ICC profiles, gamut conversion and numba helpers. No torch."""
