"""The final file of a nightly job, and its totals."""
