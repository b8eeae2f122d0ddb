"""The posterior attack: message passing between the equations, the bits and a learnt prior.

`attack` runs the stages. `modes` and `spectrum` factor the matrix. `features` and `trend` make a
first fit to the public columns, which `prior` goes on to refine. `passing` is the loop, whose
linear half is `spectral` or, for tables, `cells`. `search` restarts it, and `twins` undoes false
certainty about records with equal columns.
"""

from leakgauge.methods.attacks.posterior.attack import Posterior

__all__ = ["Posterior"]
