"""The ensemble's answers for rows as they arrive."""
