"""Scores of classifiers, and the tables that show them."""
