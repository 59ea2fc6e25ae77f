"""Talking to a batch system: submitting a run's jobs, listing them, and seeing to it that they are cancelled."""

import getpass
import re
import shlex
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from daskboot.cluster.batch.jobscript import JobRequest
from daskboot.cluster.batch.systems import SYSTEMS, JobScript
from daskboot.errors import ClusterError

COMMAND_SECONDS = 300  # A busy controller may take a minute to answer. After five it is stuck.


@dataclass(frozen=True)
class JobId:
    number: str
    cluster: str | None = None  # at a SLURM site with several, each of which counts its own jobs


class BatchQueue:
    """A run's jobs in the queue. No job outlives this process, however the process ends.

    A separate shell waits on a pipe from here, with the commands that cancel the jobs as its exit
    trap. `close` shuts the pipe, and so does this process's death.
    """

    def __init__(self, request: JobRequest, folder: Path) -> None:
        self._request = request
        self._system = SYSTEMS[request.system]
        self._folder = folder
        self._jobs: set[JobId] = set()
        self._clusters: set[str | None] = set()  # all that a job may have gone to
        self._submitter = ThreadPoolExecutor(1)
        self._canceller = subprocess.Popen(
            ["sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # out of reach of Ctrl-C, and of the terminal's hang-up
        )

    def submit(self, script: JobScript) -> JobId:
        """On another thread, so that Ctrl-C cannot come between a job's submission and the note of its number."""
        return self._submitter.submit(self._submit, script).result()

    def unfinished(self) -> dict[JobId, str]:
        """The user's jobs that wait or run, each with its line of the listing."""
        command = self._system.list_command.format(user=shlex.quote(getpass.getuser()))
        found = {}
        for cluster in {job.cluster for job in self._jobs}:
            try:
                listing = self._call([*shlex.split(command), *_on(cluster)])
            except ClusterError as error:
                if "No unfinished job found" not in str(error):  # LSF takes an empty list for a failure.
                    raise
                listing = ""
            for line in re.finditer(r"^\s*(?P<number>\d+).*", listing, re.MULTILINE):
                if not (self._system.finished and re.search(self._system.finished, line[0])):
                    found[JobId(line["number"], cluster)] = line[0]
        return found

    def cancel_if_broken(self, job: JobId, line: str) -> str | None:
        """Why a job could not start. Grid Engine keeps a broken job in the queue for ever, in the state Eqw."""
        if self._request.system != "sge" or "Eqw" not in line.split():
            return None
        details = self._call(["qstat", "-j", job.number])
        self._call(["qdel", job.number])
        reason = re.search(r"^error reason.*?:\s+(.*)", details, re.MULTILINE)
        return reason[1] if reason else "Grid Engine gives no reason."

    def forget(self, job: JobId) -> None:
        """The job has ended, and its number may one day be another's."""
        self._jobs.discard(job)
        self._update_canceller()

    def close(self) -> None:
        """Cancel the jobs."""
        self._submitter.shutdown()
        self._canceller.communicate()
        if self._canceller.returncode and self._jobs:
            commands = "; ".join(self._cancel_by_name(cluster) for cluster in self._clusters)
            warnings.warn(f"The run's jobs could not be cancelled. If any are left, run: {commands}", stacklevel=1)

    def _submit(self, script: JobScript) -> JobId:
        text = script.job_script()
        # A submission that times out, or whose answer makes no sense, may have queued a job all the same.
        named = re.findall(r"^#SBATCH\s+(?:-M\s*|--clusters?[=\s]+)(\S+)", text, re.MULTILINE)
        self._clusters.update(named[-1].split(",") if named else [None])
        self._update_canceller()
        command = shlex.split(script.submit_command)
        if self._request.setting("use-stdin"):
            answer = self._call(command, text)
        else:
            file = self._folder / "job.sh"
            file.write_text(text)
            answer = self._call([*command, str(file)])
        job = self._read_receipt(answer)
        self._jobs.add(job)
        self._clusters.add(job.cluster)
        self._update_canceller()
        return job

    def _read_receipt(self, answer: str) -> JobId:
        """Sites print banners, quotas and dates around the line that counts."""
        for pattern in self._system.receipts:
            if matches := list(re.finditer(pattern, answer, re.MULTILINE)):
                return JobId(**matches[-1].groupdict())
        raise ClusterError(f"{self._system.script.submit_command} gave no job number: {answer}")

    def _update_canceller(self) -> None:
        """Tell the canceller what to do on its way out. It ends with 1 if it could cancel nothing."""
        lines = ["status=1"]
        for cluster in self._clusters:
            by_name = self._cancel_by_name(cluster)
            lines.append(f"{{ {by_name} || {{ sleep 1; {by_name}; }}; }} && status=0")  # The controller may be busy.
            if numbers := sorted(job.number for job in self._jobs if job.cluster == cluster):
                # A site's wrapper or filter may have renamed the jobs.
                by_number = [*shlex.split(self._system.script.cancel_command), *_on(cluster), *numbers]
                lines.append(f"{shlex.join(by_number)} && status=0")
        lines.append("exit $status")
        script = "\n".join(lines)
        print(f"trap {shlex.quote(script)} EXIT", file=self._canceller.stdin, flush=True)

    def _cancel_by_name(self, cluster: str | None) -> str:
        user = shlex.quote(getpass.getuser())
        command = self._system.cancel_by_name.format(user=user, name=shlex.quote(self._request.job_name))
        return " ".join([command, *map(shlex.quote, _on(cluster))])

    def _call(self, command: list[str], text: str = "") -> str:
        try:
            done = subprocess.run(
                command,
                input=text,
                cwd=self._folder,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=COMMAND_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired as error:
            raise ClusterError(f"{command[0]} did not answer within {COMMAND_SECONDS} s.") from error
        except OSError as error:
            raise ClusterError(
                f"Cannot run {command[0]}: {error.strerror}. --cluster {self._request.system} works on a "
                "machine that can submit jobs, such as a login node."
            ) from error
        if done.returncode:
            raise ClusterError(f"{command[0]} refused: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout


def _on(cluster: str | None) -> list[str]:
    return ["-M", cluster] if cluster else []
