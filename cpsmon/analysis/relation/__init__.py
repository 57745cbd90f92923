"""The relation check: what the peers would have given for the same features."""
