"""Choosing each layer's format from the error budget and a cost, for the default and for `tune`."""
