"""Lifting the quantizers of another tool's file into a plan."""
