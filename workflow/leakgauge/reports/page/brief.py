"""The first screen of a report: the decision, the people, the outputs at fault and the cure."""

from dataclasses import dataclass

from leakgauge.core import listed
from leakgauge.reports.verdict import Finding, Verdict
from leakgauge.reports.verdict.findings import Status
from leakgauge.reports.verdict.words import count, guarantee_words, noise_words

DECISIONS = {
    "broken": "Do not release.",
    "inconclusive": "Do not release yet.",
    "not_shown_broken": "No disclosure was found.",
}
REASONS = {
    "broken": "The outputs reveal more about people than is allowed.",
    "inconclusive": "The check could not be completed, which is not a pass.",
    "not_shown_broken": "That is not a proof of privacy.",
}
NOTHING_TO_DO = "Nothing needs to be withheld."


@dataclass(frozen=True)
class Brief:
    status: Status
    people: str
    at_fault: str
    cure: str
    guarantee: str = ""

    @property
    def decision(self) -> str:
        return DECISIONS[self.status]

    @property
    def reason(self) -> str:
        if self.guarantee and self.status == "not_shown_broken":
            return f"The noise gives a guarantee of {self.guarantee}."
        return REASONS[self.status]


def people_words(
    exposed: float | None, certain: float | None, records: int, excused: bool = False
) -> str:
    """`excused` says that the exposed records do not count against the release."""
    if exposed is None:
        return "Not known"
    words = f"{count(exposed)} of {records:,}"
    if excused and exposed and not certain:
        return f"None singled out. {words} can be guessed, from people like them."
    return f"{words}, {count(certain)} for certain" if certain else words


def audit_brief(verdict: Verdict) -> Brief | None:
    """None for a study that judges no release."""
    if verdict.status is None:
        return None
    worst = [finding for finding in verdict.findings if finding.status == verdict.status]
    first = max(worst, key=lambda finding: finding.exposed or 0)
    passed, gated = (
        verdict.status == "not_shown_broken",
        {verdict.fail_above, verdict.max_exposed} != {None},
    )
    people = people_words(first.exposed, first.certain, first.records, passed and not gated)
    if passed:
        known = first.epsilon is not None and len(worst) == 1
        guarantee = guarantee_words(first.epsilon or 0, first.delta or 0) if known else ""
        return Brief(verdict.status, people, "", NOTHING_TO_DO, guarantee)
    names = [("Example: " * verdict.examples) + finding.lines[0] for finding in worst]
    return Brief(verdict.status, people, listed(names, 3), _cure(first))


def _cure(finding: Finding) -> str:
    if finding.status == "inconclusive":
        return "Settle the doubt that the verdict below names, and run the audit again."
    options = [option for option in finding.protections if option.noise == finding.better_buy]
    for option in options or finding.protections:
        noise = noise_words(option.noise, option.scale, finding.units or "")
        return (
            f"Withhold it, or publish it with {noise}, which gives"
            f" a guarantee of {guarantee_words(option.epsilon, option.delta)}."
        )
    return "Withhold it, or publish less detail and audit that."
