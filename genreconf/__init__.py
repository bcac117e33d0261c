"""Classify large collections, and say how far each answer can be trusted."""

__version__ = "0.1.0"
