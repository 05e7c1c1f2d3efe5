"""Models as immutable graphs, and what is known of each operator."""
