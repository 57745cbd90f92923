"""Tables of readings, and what single values and whole columns mean."""
