"""One module for each format of document. Each follows `base.Format`."""
