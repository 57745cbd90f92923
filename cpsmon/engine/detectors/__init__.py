"""The detectors, which turn rows into evidence."""
