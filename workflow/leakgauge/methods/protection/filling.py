"""From a noisy statistic to the numbers that are published, and whether numbers look so made."""

import numpy as np

from leakgauge.core import Array, Evidence, ExplicitMatrix, LeakgaugeError, Secret
from leakgauge.methods.protection.mechanisms import Protector
from leakgauge.methods.protection.samplers import Simulated
from leakgauge.methods.releases.released.form import Form

# In SDs of the noise, for derivatives.
NUDGE = 1e-4
SIMULATIONS, RECOVERY_STEPS = 24, 20
FALSE_ALARM = 1e-6


def noise_factors(protector: Protector) -> list[Array]:
    """For each form, the k × r factor of the noise on its rows, in the secret's units."""
    workload = protector.workload
    ends = np.cumsum([form.rows.shape[0] for form in workload.forms])[:-1]
    own = np.split(protector.factor * (workload.box[1] - workload.box[0]), ends)
    return [np.linalg.qr(factor.T, mode="r").T for factor in own]


def settle(protector: Protector, statistic: Array, unbiased: bool) -> list[Array]:
    """Each form's statistic: as it is, or made possible and with whole counts."""
    workload = protector.workload
    if unbiased:
        return workload.parts(statistic)
    parts = workload.parts(workload.feasible(statistic))
    return [form.rounded(part) for form, part in zip(workload.forms, parts, strict=True)]


def slopes(form: Form, statistic: Array, factor: Array) -> tuple[Array, Array]:
    """How far one SD of each independent noise moves the statistic, and each number (q × r)."""
    rows, width, _ = statistic.shape
    # Noise on the classes sums to zero, and `factor` is already that of one class.
    classes = (np.eye(width) - 1 / width) / np.sqrt(1 - 1 / width) if width > 1 else np.eye(1)
    moves = np.einsum("kr,cd->kcrd", factor, classes).reshape(rows, width, width * factor.shape[1])
    values = form.numbers(np.concatenate([statistic, statistic + NUDGE * moves], axis=2), factor)
    return moves, (values[:, 1:] - values[:, :1]) / NUDGE


def standard_errors(form: Form, statistic: Array, factor: Array) -> Array:
    """The noise's SD in each number, by the delta method. It is exact for an unbiased count."""
    return np.linalg.norm(slopes(form, statistic, factor)[1], axis=1)


def evidence_of(protector: Protector, secret_type: Secret, written: list[Array]) -> Evidence:
    """What the numbers in the forms' slots tell an attacker, as rows with independent noise."""
    workload = protector.workload
    sums = workload.columns @ workload.sizes
    neutral = np.tile(sums[:, None, None] / max(workload.width, 2), (1, workload.width, 1))
    parts = zip(
        workload.forms, written, workload.parts(neutral), noise_factors(protector), strict=True
    )
    statistic = np.concatenate([_recover(*part) for part in parts])
    factor = workload.basis.T @ protector.factor * (workload.box[1] - workload.box[0])
    # Rounding a count adds a variance of 1/12.
    covariance = factor @ factor.T + np.eye(len(factor)) / 12
    whitener = np.linalg.solve(np.linalg.cholesky(covariance), workload.basis.T)
    matrix = ExplicitMatrix((whitener @ workload.columns)[:, workload.groups])
    values = (whitener @ statistic[..., 0]).T.reshape(-1, 1)
    return Evidence.of(secret_type.spread(matrix), values, 1.0)


def _recover(form: Form, written: Array, statistic: Array, factor: Array) -> Array:
    """The statistic behind the numbers in a form's slots, by Gauss–Newton steps from another."""
    places, last = [slot.number for *_, slot in form.slots()], np.inf
    best = statistic
    for _ in range(RECOVERY_STEPS if places else 0):
        moves, changes = slopes(form, statistic, factor)
        sds = np.linalg.norm(changes[places], axis=1, keepdims=True)
        misfit = written[:, None] - form.numbers(statistic, factor)[places]
        used = (np.isfinite(misfit) & (sds > 0))[:, 0]
        step = np.linalg.lstsq(changes[places][used] / sds[used], misfit[used] / sds[used], 1e-6)[0]
        if not (length := np.linalg.norm(step)) < last:
            break
        best, last, statistic = statistic, length, statistic + moves @ step
        if length < 0.01:
            break
    return best


def shows_noise(
    protector: Protector, secret: Array, written: list[Array], unbiased: bool, complete: bool
) -> bool:
    """Whether any number in the forms' slots differs from the exact one.

    Raises `LeakgaugeError` if the numbers cannot have come from this mechanism.
    The mechanism is simulated on the true secret. The squared errors of each form, and of all
    together, are compared with a χ² law fitted to the simulated ones. Where the forms are not
    `complete`, they shared their guarantee with others and may well have more noise.
    """
    from scipy.special import chdtri

    workload, sampler = protector.workload, Simulated(np.random.default_rng(0))
    simulated = settle(protector, protector.release(secret, sampler, SIMULATIONS), unbiased)
    exact, factors = workload.parts(workload.exact(secret)), noise_factors(protector)
    totals, freedoms, differs = [], [], False
    for form, own, true, drawn, factor in zip(
        workload.forms, written, exact, simulated, factors, strict=True
    ):
        slots = [slot for *_, slot in form.slots()]
        values = form.numbers(np.concatenate([true, drawn], axis=2), factor)
        values = values[[slot.number for slot in slots]]
        errors = np.abs(np.column_stack([own, values[:, 1:]]) - values[:, :1])
        halves = np.array([0.0 if s.decimals is None else 10.0**-s.decimals / 2 for s in slots])
        halves += 1e-5 * np.abs(np.nan_to_num(values[:, 0]))
        differs |= bool((errors[:, 0] > halves).any())
        errors = np.nan_to_num(errors) + halves[:, None]
        # Ratios have long tails, so each error counts in units of a typical one, up to a limit.
        typical = np.maximum(np.quantile(errors[:, 1:], 0.7, axis=1, keepdims=True), 1e-300)
        moving = np.ptp(errors[:, 1:], axis=1) > 0
        totals.append(np.sum(np.minimum(errors / typical, 5)[moving] ** 2, axis=0))
        freedoms.append(form.rows.shape[0] * max(workload.width - 1, 1))
    for total, most in zip(
        [*totals, np.sum(totals, axis=0)], [*freedoms, sum(freedoms)], strict=True
    ):
        if (mean := total[1:].mean()) > 0:
            # Half the fitted degrees of freedom, since so few simulations fit them loosely.
            freedom = min(2 * mean**2 / max(total[1:].var(ddof=1), 1e-300), most) / 2
            if total[0] < mean * chdtri(freedom, 1 - FALSE_ALARM) / freedom:
                raise LeakgaugeError("its numbers have less noise than it states")
            if complete and total[0] > 2 * mean * chdtri(freedom, FALSE_ALARM) / freedom:
                raise LeakgaugeError(
                    "its numbers are further from this table's than its noise explains"
                )
    return differs
