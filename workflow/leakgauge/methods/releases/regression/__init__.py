"""The coefficients of M-estimators."""

from leakgauge.methods.releases.regression.release import Regression

__all__ = ["Regression"]
