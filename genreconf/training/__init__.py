"""From labelled records to a model. `fit.py` has the steps in order."""
