"""The methods for binary data."""
