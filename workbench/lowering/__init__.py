"""From a plan to a graph with Q/DQ nodes: the emitter, and a class for each form."""
