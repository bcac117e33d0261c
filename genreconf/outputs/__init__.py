"""Where a command's rows go: one file, a folder of Parquet parts, or a Spark table."""
