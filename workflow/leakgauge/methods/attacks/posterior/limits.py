"""What the hard limits prove at little cost, by the first steps of the attack `exact`."""

from contextlib import suppress

import numpy as np

from leakgauge.core import Array, Evidence, Secret
from leakgauge.methods.attacks.exact.region import Contradiction
from leakgauge.methods.attacks.exact.relaxation import SolverFailure, relaxed
from leakgauge.methods.attacks.exact.variables import Variables
from leakgauge.methods.attacks.posterior.cells import is_sparse

# Past these many entries, propagation and the linear program take longer than all the rest.
PROPAGATED_ENTRIES = 2_000_000
PROGRAM_ENTRIES = 20_000


def proven_ends(evidence: Evidence, secret_type: Secret) -> tuple[Array, Array]:
    """The least and the most that each entry of y can be, with a column for each trial.

    Only sparse rows are used: one row of a dense matrix bounds nothing. Limits that contradict
    each other prove nothing here, and `exact` reports them.
    """
    shape = evidence.matrix.shape[1], evidence.draws
    lower, upper = (np.full(shape, float(end)) for end in secret_type.box)
    parts = [part for part in evidence.parts() if part.hard.any() and is_sparse(part.matrix)]
    if not parts or sum(part.matrix.explicit().nnz for part in parts) > PROPAGATED_ENTRIES:
        return lower, upper
    variables = Variables(Evidence.stack(parts) if parts[1:] else parts[0], secret_type)
    trials, same = variables.distinct_trials()
    for number, trial in enumerate(trials):
        with suppress(Contradiction, SolverFailure):
            region = variables.region(trial).tightened()
            rest = region.reduced()[1]
            # Rows that all have room seldom combine into a proof.
            pinned = (rest.upper - rest.lower < 0.5).any()
            if variables.of_bits and pinned and rest.rows.nnz <= PROGRAM_ENTRIES:
                region = relaxed(region)
            ends = variables.ends(region.least, region.most)
            lower[:, same == number], upper[:, same == number] = (end[:, None] for end in ends)
    return lower, upper
