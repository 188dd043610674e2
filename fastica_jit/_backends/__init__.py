"""Where the rows are, and who works on them. Each back end implements `_passes.Recording`."""
