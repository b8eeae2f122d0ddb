"""Measure how much noise a release needs before its secret column cannot be rebuilt."""
