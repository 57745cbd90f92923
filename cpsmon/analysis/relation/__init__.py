"""Peer models: what a signal would be for a typical subsystem with the same features."""
