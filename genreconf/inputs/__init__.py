"""Tables and documents, as Arrow batches of records."""
