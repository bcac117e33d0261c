"""Classifiers over sparse vectors. Each gives a log-scale score for every class."""
