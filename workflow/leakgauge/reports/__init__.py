"""Plots, the verdict and the HTML page, from result tables and findings."""
