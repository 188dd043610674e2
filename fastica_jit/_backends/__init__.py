"""Where the rows are, and who works on them. Each back end is a `Recording` that packs its own `Samples`."""
