"""Coalitions of subsystems, and the ensemble that they train."""
