"""Results for people: summaries for the terminal, and the HTML report."""
