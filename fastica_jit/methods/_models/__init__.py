"""The methods for other models: noise, more or fewer sources than channels, and distortion."""
