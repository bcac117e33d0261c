"""The nightly run: code, review, correct, audit and retrain."""
