"""The error budget: how much of the outputs' noise each quantizer is to blame for."""
