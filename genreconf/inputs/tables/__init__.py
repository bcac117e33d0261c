"""Readers of tables, one file for each format."""
