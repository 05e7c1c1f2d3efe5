"""Plans: where quantizers go, and the numbers that follow from that."""
