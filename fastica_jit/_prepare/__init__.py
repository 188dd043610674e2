"""From the user's rows to white samples: moments, rank, units, axes, and the rows to leave out."""
