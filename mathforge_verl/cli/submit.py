"""`mathforge submit`."""

import argparse
import os
import shlex
import signal
import sys
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from mathforge_verl.errors import MathforgeError

if TYPE_CHECKING:
    from mathforge_verl.cluster.jobs import Jobs

_ACTIONS = ("list", "follow", "stop")
_LOCAL_DASHBOARD = "http://127.0.0.1:8265"
_FILES_NAMED = 8

_EXAMPLES = """\
examples:
  mathforge submit --address http://HEAD:8265 train recipe=two_nodes run_dir=/shared/run
  mathforge submit --detach train --config-dir configs recipe=mine plugins=[mine.py] run_dir=/shared/run
  mathforge submit list
  mathforge submit follow JOB
  mathforge submit stop JOB
"""


def _options() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(prog="mathforge submit", add_help=False, allow_abbrev=False)
    options.add_argument(
        "--address",
        metavar="URL",
        help=f"the cluster's dashboard (default: RAY_API_SERVER_ADDRESS, RAY_ADDRESS or {_LOCAL_DASHBOARD})",
    )
    options.add_argument("--detach", action="store_true", help="print the job's name and return at once")
    options.add_argument(
        "--include", action="append", default=[], metavar="PATH", help="also upload this file or folder"
    )
    return options


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "submit",
        parents=[_options()],
        help="run a command as a job on a Ray cluster",
        description="Run a command as a Ray job, show its log, and end with its exit code. The config files and "
        "plug-ins that it uses are uploaded, and HF_TOKEN and WANDB_API_KEY are passed on.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", metavar="COMMAND", help="train or compare; or list, follow or stop")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...").required = False
    parser.set_defaults(run=partial(run, parsers=commands.choices))


def run(arguments: argparse.Namespace, parsers: dict[str, argparse.ArgumentParser]) -> int:
    arguments, rest = _options().parse_known_args(arguments.arguments, arguments)  # They may follow the command.
    if arguments.command in _ACTIONS:
        return _manage(arguments, rest)
    submittable = [name for name, parser in parsers.items() if any(a.dest == "overrides" for a in parser._actions)]
    if arguments.command not in submittable:
        raise MathforgeError(
            f"Cannot submit '{arguments.command}'. Choose from: {', '.join([*submittable, *_ACTIONS])}."
        )
    parser = parsers[arguments.command]
    known, more = parser.parse_known_args(rest)
    if flags := [item for item in more if item.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(flags)}")

    from mathforge_verl.cluster.bundle import keys_to_pass
    from mathforge_verl.training.submission import bundle

    job = bundle(arguments.command, rest, [*known.overrides, *more], arguments.include)
    jobs = _connect(arguments)
    files = [str(file) for file in job.files.values()]
    if len(files) > _FILES_NAMED:
        files[_FILES_NAMED:] = [f"and {len(files) - _FILES_NAMED} more"]
    for what, items in (
        ("Uploading", files),
        ("Passing on", keys_to_pass()),
        ("Not uploaded, so the cluster must have these at the same paths", job.left_here),
    ):
        if items:
            _say(f"{what}: {', '.join(items)}")
    name = jobs.submit(job)
    _say(f"Submitted {name} to {jobs.address}.")
    if arguments.detach:
        print(name)
        return 0
    return _follow(jobs, name)


def _manage(arguments: argparse.Namespace, names: list[str]) -> int:
    action = arguments.command
    if len(names) != (action != "list"):
        raise MathforgeError(f"Write: mathforge submit {action}{'' if action == 'list' else ' JOB'}")
    jobs = _connect(arguments)
    if action == "list":
        _list(jobs)
    elif action == "follow":
        return _follow(jobs, *names)
    elif not jobs.stop(*names):
        _say(f"{names[0]} had already ended.")
    elif not arguments.detach:
        _say(f"Stopping {names[0]}. A run first finishes its step and saves a checkpoint.")
        _say(f"{names[0]} {jobs.follow(names[0], lambda _: None).status.lower()}.")
    return 0


def _connect(arguments: argparse.Namespace) -> "Jobs":
    from mathforge_verl.cluster.jobs import Jobs

    if arguments.address is not None:  # An empty one, from an unset shell variable, must not mean another cluster.
        return Jobs(arguments.address)
    return Jobs(os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS") or _LOCAL_DASHBOARD)


def _list(jobs: "Jobs") -> None:
    from mathforge_verl.cluster.jobs import COMMAND_KEY
    from mathforge_verl.cluster.secrets import Secrets

    found = jobs.all()
    if not found:
        _say(f"The cluster at {jobs.address} has no jobs.")
    width = max((len(str(job.submission_id)) for job in found), default=0)
    for job in found:
        started = datetime.fromtimestamp((job.start_time or 0) / 1000)
        command = Secrets().hide((job.metadata or {}).get(COMMAND_KEY, job.entrypoint))
        print(f"{job.submission_id:<{width}}  {job.status.lower():<9}  {started:%Y-%m-%d %H:%M}  {command}")


def _follow(jobs: "Jobs", name: str) -> int:
    from mathforge_verl.cluster.jobs import exit_code
    from mathforge_verl.cluster.secrets import Secrets

    try:
        job = jobs.follow(name, partial(print, end="", flush=True))
    except KeyboardInterrupt:
        start = f"mathforge submit --address {shlex.quote(jobs.address)}"
        _say(f"\nThe job goes on.\n  {start} follow {name}\n  {start} stop {name}")
        return 128 + signal.SIGINT
    if code := exit_code(job):
        # With an exit code, Ray's message only repeats the log.
        cause = (
            f" {Secrets().hide(job.message)}" if job.error_type and job.driver_exit_code is None and job.message else ""
        )
        _say(f"The job {name} {job.status.lower()} with exit code {code}.{cause}")
    return code


def _say(text: str) -> None:
    print(text, file=sys.stderr)
