"""Averaging weights over training, which combines with any algorithm."""
