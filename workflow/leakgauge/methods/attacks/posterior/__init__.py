"""The posterior attack: message passing between the equations, the bits and a learnt prior.

`attack` runs the stages. `spectrum` factors the matrix. `trend` makes a first fit to the public
columns, which `prior` goes on to refine. `passing` is the loop, and `cells` its linear half for
tables. `search` restarts it, and `twins` undoes false certainty about records with equal columns.
"""

from leakgauge.methods.attacks.posterior.attack import Posterior

__all__ = ["Posterior"]
