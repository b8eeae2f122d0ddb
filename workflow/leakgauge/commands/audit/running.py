"""From a request to its verdict. The workflow runs in a process of its own."""

import re
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leakgauge.commands.audit.composing import (
    CHOICES,
    PLANNED_SECONDS,
    Composer,
    duration,
    plan_of,
    work_seconds,
)
from leakgauge.commands.audit.request import Request, as_written
from leakgauge.commands.audit.study_file import write_study
from leakgauge.core import LeakgaugeError
from leakgauge.files.tables import Reading
from leakgauge.methods.datasets.real import Table
from leakgauge.pipeline.jobs.failures import MESSAGE_PREFIX
from leakgauge.pipeline.jobs.layout import RESULTS
from leakgauge.pipeline.study.fields import validated
from leakgauge.pipeline.study.plan import Plan
from leakgauge.reports.verdict import Verdict

LISTS = ("positive", "public", "ignore", "categorical")
STEPS = re.compile(r"(\d+) of (\d+) steps")
# A place in a study file means nothing to somebody who did not write one.
PLACE = re.compile(r"^trials\.\w+(?:\.|: )")
LOG_LINES = 30


def run_audit(
    request: Request,
    say: Callable[[str], None] = lambda line: None,
    progress: Callable[[int, int], None] = lambda done, steps: None,
) -> Verdict:
    options, reading = _read(request)
    for line in reading.lines():
        say(line)
    dataset = {"kind": "table", "path": as_written(request.table), **options}
    try:
        study = Composer(request, dataset, reading).study()
        plan = plan_of(study)
    except LeakgaugeError as error:
        raise LeakgaugeError(_in_flags(str(error))) from None
    path = write_study(study)
    if (seconds := work_seconds(plan)) > PLANNED_SECONDS:
        raise LeakgaugeError(
            f"at full size this audit needs {duration(seconds)}. {CHOICES}; or run it as it is,"
            f" with `leakgauge run {path}`."
        )
    for note in study["verdict"].get("notes", ()):
        say(note)
    say(f"Running {path}" + (f", which needs {duration(seconds)}." if seconds > 120 else "."))
    _run(path, plan, request.cores, progress)
    folder = RESULTS / plan.study.name
    verdict = Verdict.model_validate_json((folder / "verdict.json").read_bytes())
    return verdict.model_copy(update={"study": str(path), "report": str(folder / "report.html")})


def _read(request: Request) -> tuple[dict[str, Any], Reading]:
    """Names are taken as given and, failing that, as lists with commas."""

    def read(options: dict[str, Any]) -> tuple[dict[str, Any], Reading]:
        table = validated(Table, {"path": request.table.expanduser(), **options}, ())
        plain = table.settings()
        return {key: plain[key] for key in options}, table.read()[1]

    given = request.options
    try:
        return read(given)
    except LeakgaugeError:
        lists = {key: given[key] for key in LISTS if isinstance(given.get(key), list)}
        if not any("," in str(name) for names in lists.values() for name in names):
            raise
    return read(given | {key: ",".join(map(str, own)).split(",") for key, own in lists.items()})


def _in_flags(message: str) -> str:
    message = PLACE.sub("", message)
    message = re.sub(r"Use fewer records .*", f"{CHOICES}; or name a smaller --release.", message)
    return re.sub(r"^verdict\.(\w+)", lambda m: "--" + m[1].replace("_", "-"), message)


def _run(path: Path, plan: Plan, cores: int | None, progress: Callable[[int, int], None]) -> None:
    # -P keeps files in the user's folder from being imported.
    command = [sys.executable, "-P", "-m", "leakgauge", "run", str(path.absolute())]
    ending: deque[str] = deque(maxlen=LOG_LINES)
    messages = []
    with subprocess.Popen(
        [*command, "--cores", str(cores or "all")],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as workflow:
        try:
            for line in workflow.stdout or ():
                ending.append(line)
                if steps := STEPS.match(line):
                    progress(int(steps[1]), int(steps[2]))
                elif line.startswith(MESSAGE_PREFIX):
                    messages.append(line.removeprefix(MESSAGE_PREFIX).strip())
        except BaseException:
            workflow.terminate()
            raise
    if messages and workflow.returncode:
        labels = (f"{job.label}: " for job in plan.jobs)
        label = next((label for label in labels if messages[0].startswith(label)), "")
        raise LeakgaugeError(messages[0].removeprefix(label))
    if workflow.returncode or not plan.is_done(plan.jobs[-1]):
        causes = [line.strip() for line in ending if re.match(r"[\w.]+(Error|Exception): ", line)]
        raise LeakgaugeError(
            f"the workflow stopped{f' ({causes[0]})' if causes else ''}. To see why, run"
            f" `leakgauge run {path}`."
        )
