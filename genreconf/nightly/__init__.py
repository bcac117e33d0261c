"""The nightly run: it stores the inbox, retrains, codes all open records and publishes."""
