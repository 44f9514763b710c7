"""Stored files: schemas, atomic writes, manifests and directory listings. No torch."""
