"""Measures of classifiers, from sparse counts."""
