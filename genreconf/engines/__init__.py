"""Where batches of records are worked on: in this process, or on Spark."""
