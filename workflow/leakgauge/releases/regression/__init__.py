"""The coefficients of M-estimators."""

from leakgauge.releases.regression.release import Regression

__all__ = ["Regression"]
