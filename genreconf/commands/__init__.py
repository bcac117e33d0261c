"""The commands: each checks its arguments, does its work, and says what it did."""
