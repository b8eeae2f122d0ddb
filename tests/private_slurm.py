"""Run a command beside a one-node Slurm that nothing outside can reach. It needs root.

unshare --net --mount python tests/private_slurm.py COMMAND...
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare")


def configuration(folder):
    node = socket.gethostname().partition(".")[0]
    settings = {
        "ClusterName": "leakgauge",
        "SlurmctldHost": f"{node}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/socket",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "JobCompType": "jobcomp/filetxt",
        "JobCompLoc": Path("slurm-jobs.txt").resolve(),
        "ProctrackType": "proctrack/linuxproc",
        "MailProg": "/bin/true",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "NodeName": f"{node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000",
        "PartitionName": "main Nodes=ALL Default=YES",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def wait_until(ready, what):
    for _ in range(300):
        if ready():
            return
        time.sleep(0.1)
    sys.exit(f"{what} did not start")


def node_is_idle():
    return subprocess.run(["sinfo", "-ho", "%T"], capture_output=True).stdout.strip() == b"idle"


def main(command):
    if subprocess.check_output(["ip", "-o", "link", "show", "up"]):
        sys.exit("Start this under `unshare --net --mount`.")
    subprocess.check_call(["ip", "link", "set", "lo", "up"])
    # Slurm resolves no name on a host whose only address is 127.0.0.1.
    subprocess.check_call(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(configuration(folder))
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        # Snakemake's plugin clears SLURM_CONF, so the file must be in the usual place.
        subprocess.check_call(["mount", "--bind", folder, "/etc/slurm"])

        def serve(*daemon):
            process = stack.enter_context(
                subprocess.Popen(daemon, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            )
            stack.callback(process.terminate)

        files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
        serve("munged", "--foreground", "--force", f"--socket={folder}/socket", *files)
        wait_until((folder / "socket").exists, "munged")
        serve("slurmctld", "-Dc")
        serve("slurmd", "-D")
        wait_until(node_is_idle, "Slurm")
        return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
