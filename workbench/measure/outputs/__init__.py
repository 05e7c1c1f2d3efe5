"""What each output of a model is, and the figures that suit it."""
