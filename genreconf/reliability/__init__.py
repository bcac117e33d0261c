"""Which answers can be trusted: calibration, thresholds, novelty and partial codes."""
