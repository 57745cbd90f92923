"""Real and simulated fleets through cpsmon with no settings, beside a pandas baseline."""
