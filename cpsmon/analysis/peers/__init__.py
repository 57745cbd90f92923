"""The same-time comparison: expected values, baselines, limits, the sequential test and onsets.

A *series* is one signal of one subsystem. The last two axes of every array here are the subsystem
and the signal, and NaN means that there is no reading.
"""
