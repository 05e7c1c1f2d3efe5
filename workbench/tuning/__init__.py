"""Trying many recipes: the search within a budget, sensitivity and ablation."""
