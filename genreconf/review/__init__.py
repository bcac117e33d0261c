"""Work by people: the sheets, what comes back in them, and the decisions that follow."""
