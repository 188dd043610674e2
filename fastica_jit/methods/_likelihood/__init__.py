"""The methods that maximise a likelihood: Infomax and AMICA."""
