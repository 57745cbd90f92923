"""The history: how it is recorded, and what is read from it."""
