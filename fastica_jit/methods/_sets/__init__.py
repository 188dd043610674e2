"""The methods for several data sets: group ICA and independent vector analysis."""
