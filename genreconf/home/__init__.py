"""The folder in which a nightly job keeps its records, models, nights and exports."""
