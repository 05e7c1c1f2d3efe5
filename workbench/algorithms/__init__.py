"""The methods that passes call."""
