"""Rule sets: how they are learned, and how consistent two of them are."""
