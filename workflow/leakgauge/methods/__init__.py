"""Datasets, kernels, spectra, releases, noise, attacks and bounds. They know only arrays."""
