"""What audits show: thresholds, how many more audits to ask for, and alarms."""
