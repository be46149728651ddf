"""Segmentations against reference lines."""
