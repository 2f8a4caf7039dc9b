"""Submits, lists, follows and stops jobs through Ray's Jobs API."""

import logging
import os
import secrets
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import quote, urlsplit

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from mathforge_verl.cluster.bundle import ENTRY_POINT, Bundle
from mathforge_verl.cluster.secrets import Secrets
from mathforge_verl.errors import MathforgeError

COMMAND_KEY = "mathforge"  # in a job's metadata

_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER = 10, 60
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_OF_OUTAGE = 120


class UnreachableError(MathforgeError):
    """No answer, which may pass."""


class _Client(JobSubmissionClient):
    def _do_request(self, *args: Any, **kwargs: Any) -> requests.Response:
        """Ray's has no time limit, and takes a proxy's error page for the cluster's answer."""
        response = super()._do_request(*args, timeout=(_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER), **kwargs)
        if response.status_code in (502, 503, 504):
            raise ConnectionError(f"HTTP status {response.status_code}")
        return response


class Jobs:
    def __init__(self, address: str) -> None:
        self.address = Secrets().hide(address := _as_url(address))
        logging.getLogger("ray").setLevel(logging.WARNING)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        # Ray would prefer an address in the environment, and send the job and its keys there.
        with self._explained(), mock.patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address):
            try:
                self._client = _Client(address)
            except (KeyError, TypeError, requests.JSONDecodeError, requests.HTTPError, RuntimeError) as error:
                raise MathforgeError(f"{self.address} does not answer as Ray's Jobs API does.") from error

    def submit(self, bundle: Bundle) -> str:
        with self._explained(), tempfile.TemporaryDirectory() as folder:
            return self._client.submit_job(
                entrypoint=ENTRY_POINT,
                submission_id=f"{bundle.arguments[0]}-{secrets.token_hex(4)}",
                runtime_env=bundle.write(Path(folder)),
                metadata={COMMAND_KEY: bundle.shown},
            )

    def all(self) -> list[JobDetails]:
        """Oldest first. A driver that was started by hand is no job."""
        with self._explained():
            jobs = [job for job in self._client.list_jobs() if job.submission_id]
        return sorted(jobs, key=lambda job: job.start_time or 0)

    def stop(self, name: str) -> bool:
        """False if it had ended."""
        with self._explained(name):
            return self._client.stop_job(quote(name, safe=""))

    def follow(self, name: str, show: Callable[[str], None]) -> JobDetails:
        """Shows the log from its start until the job ends. It polls, since Ray's stream never notices a lost link."""
        shown, heard = 0, time.monotonic()
        while True:
            try:
                with self._explained(name):
                    job = self._client.get_job_info(quote(name, safe=""))
                    log = self._client.get_job_logs(quote(name, safe=""))
            except UnreachableError as error:
                if time.monotonic() - heard > _SECONDS_OF_OUTAGE:
                    raise UnreachableError(f"{error} The job {name} may still be running.") from error
            else:
                # Whole lines, so that a key is never split where it is to be hidden.
                heard, end = time.monotonic(), len(log) if job.status.is_terminal() else log.rfind("\n") + 1
                if end > shown:
                    show(Secrets().hide(log[shown:end]))
                    shown = end
                if job.status.is_terminal():
                    return job
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    @contextmanager
    def _explained(self, job: str | None = None) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise MathforgeError(
                f"Cannot authenticate to the Ray cluster at {self.address}. Put its token (`ray get-auth-token` on "
                "the head node) in RAY_AUTH_TOKEN and set RAY_AUTH_MODE=token. For a cluster without one, set "
                "RAY_AUTH_MODE=disabled."
            ) from error
        except (ConnectionError, requests.RequestException) as error:
            raise UnreachableError(
                f"Cannot reach the Ray cluster at {self.address}. The address is that of its dashboard, usually "
                "port 8265, which may need a tunnel."
            ) from error
        except RuntimeError as error:
            if job is not None and "status code 404" in str(error):
                raise MathforgeError(f"The cluster at {self.address} has no job {job}.") from error
            raise MathforgeError(f"The cluster at {self.address} refused: {Secrets().hide(str(error))}") from error


def exit_code(job: JobDetails) -> int:
    """As a shell would give it."""
    if job.status == JobStatus.SUCCEEDED:
        return 0
    if job.status == JobStatus.STOPPED:
        return 128 + signal.SIGTERM
    code = job.driver_exit_code or 1
    return code if code > 0 else 128 - code


def _as_url(address: str) -> str:
    url = address if "://" in address else f"http://{address}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise MathforgeError(f"{Secrets().hide(address)} is no address of a Ray dashboard, such as http://HEAD:8265.")
    return url
