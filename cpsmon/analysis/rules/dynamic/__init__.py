"""Classifiers found by dynamic programming over the subtables that conditions cut out."""
