// The module that `scripts.py` makes from the installed Netron.

/** A classic worker's script, which lays out each graph that it is sent. */
export const workerSource: string;
