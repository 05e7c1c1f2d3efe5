"""Reading a user's model into a graph, and writing a graph out."""
