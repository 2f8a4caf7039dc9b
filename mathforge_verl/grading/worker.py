"""The main loop of a worker process."""

import contextlib
import resource
import signal
import sys
import warnings
from multiprocessing.connection import Connection
from typing import NoReturn

import sympy
from sympy.parsing import sympy_parser

from mathforge_verl.grading.algebra import SympyAlgebra
from mathforge_verl.grading.comparison import Comparison
from mathforge_verl.grading.pool import DEADLINE_CPU_SECONDS, MEMORY_CAP_BYTES
from mathforge_verl.grading.verdict import Reason


def serve() -> None:
    _confine()
    comparison = Comparison(SympyAlgebra())
    # sympy imports much on first use, which must not count toward a deadline.
    if not comparison.matches(r"\frac{1}{\sqrt{2}} + (x+1)^2\pi", r"\pi x^{2} + 2\pi x + \pi + \sin\frac{\pi}{4}"):
        raise RuntimeError("The installed LaTeX parser and sympy fail to prove a known identity.")
    with Connection(sys.stdin.fileno()) as parent, contextlib.suppress(EOFError, ConnectionError):
        parent.send(Reason.CORRECT)
        while True:
            answer, gold = parent.recv()
            # The kernel ends the process at the deadline, even inside one long multiplication or with no parent left.
            signal.setitimer(signal.ITIMER_PROF, DEADLINE_CPU_SECONDS)
            try:
                reason = Reason.CORRECT if comparison.matches(answer, gold) else Reason.WRONG
            except Exception:
                reason = Reason.ERROR
            signal.setitimer(signal.ITIMER_PROF, 0)
            parent.send(reason)


def _confine() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    # macOS refuses the limit, and so does Linux where a tighter one is in force.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    # sympy turns any string it is handed into a value through this function, which calls eval.
    sympy_parser.eval_expr = _refuse_to_run_text
    # To learn an integer's sign, sympy tries other facts in random order. A test for primes can outlast the deadline.
    for fact in ("prime", "composite"):
        del sympy.Integer._prop_handler[fact]
    warnings.simplefilter("ignore")


def _refuse_to_run_text(*_: object) -> NoReturn:
    raise RuntimeError("Text is never run as Python.")
