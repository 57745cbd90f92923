"""What a fleet has sent: rows, windows, and who is still heard from."""
