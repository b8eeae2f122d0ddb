"""The posterior attack: message passing between the equations, the bits and a learnt prior."""

from leakgauge.attacks.posterior.attack import Posterior

__all__ = ["Posterior"]
