"""The commands, as passes over an engine."""
