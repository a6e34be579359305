import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rcpnb.agents.cluster.attachment import attach
from rcpnb.agents.launch import run_program
from rcpnb.agents.options import Options
from rcpnb.api.result import Profile
from rcpnb.core.errors import OptionError


@contextmanager
def profile(*, dask: object = None, **options: Any) -> Iterator[Profile]:
    """Profile this process until the ``with`` block ends, which fills the Profile.

    What to measure: ``counters``, ``replay``, ``kernels``, ``max_kernels``, ``capture``, ``kernel_code``.
    What to record: ``max_calls``, ``exclude_apis``, ``collapse_polls``, ``call_sites``, ``return_codes``, ``demangle``.
    When: ``start_disabled``, ``delay_s``, ``duration_s``, and ``wait_s`` for unfinished work at the end (10).
    ``session_name`` names the run. With a ``dask.distributed.Client`` as ``dask``, its workers are profiled too.
    """
    result = Profile(None)
    attachment = attach(Options.from_keywords(options), dask)
    ended_by = None
    try:
        yield result
    except BaseException as error:
        ended_by = error
        raise
    finally:
        result._recorded = attachment.finish(ended_by)
        if attachment.held_interrupt:
            raise attachment.held_interrupt


def launch(argv: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Any) -> Profile:
    """Run a program, and its children, under the agents. A string is split as a shell would.

    Takes the options of ``profile``, and ``env`` (variables to add), ``full_env`` (they replace the environment),
    ``cwd``, ``preload``, ``single_gpu`` and ``x_init_threads``.
    """
    return Profile(run_program(_words(argv), Options.from_keywords(options)))


def _words(argv: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[str]:
    try:
        listed = shlex.split(argv) if isinstance(argv, str) else [argv] if isinstance(argv, os.PathLike) else argv
        words = [os.fsdecode(word) for word in listed]
    except (TypeError, ValueError) as error:
        raise OptionError(f"Cannot use {argv!r} as a command ({error}). Give a list of strings.") from error
    if not words or "\0" in "".join(words):
        raise OptionError(f"{argv!r} names no program. Give one, as in rcpnb.launch(['python', 'app.py']).")
    return words
