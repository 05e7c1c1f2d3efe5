"""Number formats, and the grids of values that their codes stand for."""
