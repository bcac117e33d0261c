"""From columns of text to sparse matrices."""
