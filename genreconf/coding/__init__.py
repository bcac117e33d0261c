"""From scores to codes that can be trusted: subclasses, code books and reliability."""
