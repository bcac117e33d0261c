"""A trained model, and the way from a record to its answer."""
