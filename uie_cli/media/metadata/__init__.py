"""Metadata formats that several file formats embed."""
