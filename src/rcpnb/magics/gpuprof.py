import ast
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from rcpnb.agents.launch import Launch
from rcpnb.api.result import Profile
from rcpnb.core.errors import RcpnbError
from rcpnb.magics.cell import Delivery, ProfiledCell
from rcpnb.magics.rewrite import python_body, show_magic_line
from rcpnb.magics.syntax import CellRequest, HelpWanted, parse_cell_line, parse_program_line


class MagicError(UsageError, RcpnbError):
    """IPython shows it as one line."""


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except RcpnbError as error:
        raise MagicError(str(error)) from None


@magics_class
class GpuprofMagics(Magics):
    shell: InteractiveShell

    @no_var_expand
    @line_cell_magic
    def gpuprof(self, line: str, cell: str | None = None) -> Any:
        """Profile GPU work.

        %%gpuprof [variable] [options]
            Run the cell as usual, show the report, and store the Profile in the variable (_gpuprof).
            With --fresh, run it as a script in a new process.
            With --dask CLIENT, also profile the workers of that Dask cluster.
            With --baseline NAME, also compare it with an earlier profile.

        p = %gpuprof [options] program [args]
            Run a program, and give its Profile. As with `!`, {name} and $name are expanded.

        `%gpuprof --help` lists the options.
        """
        try:
            with _as_usage_error():
                if cell is None:
                    return self._launch(self.shell.var_expand(line, depth=2))
                request = parse_cell_line(line)
                if request.fresh:
                    return self._run_fresh(request, line, cell)
                profiled = ProfiledCell(self.shell, request)
        except HelpWanted as wanted:
            print(wanted)
            return None
        return self._run_given_cell(profiled, cell)

    def start(self, line: str) -> None:
        """Called by the first line of a rewritten cell."""
        code_name = sys._getframe(1).f_code.co_filename
        show_magic_line(code_name, line)
        with _as_usage_error():
            ProfiledCell(self.shell, parse_cell_line(line)).finish_with_the_running_cell(code_name)

    def _launch(self, line: str) -> Profile | None:
        request = parse_program_line(line)
        if request is None:
            return None
        request.outputs.check()
        # In a notebook, `python` means the kernel's own.
        command = [sys.executable, *request.command[1:]] if request.command[0] == "python" else request.command
        with Launch(command) as launch:
            trace = launch.run(request.options)
            request.outputs.write(trace)
        return Profile(trace)

    def _run_fresh(self, request: CellRequest, line: str, cell: str) -> None:
        delivery = Delivery(self.shell, request)
        name = f"Cell In[{self._running_cell_number()}]"
        # As in the notebook, modules in the current folder can be imported.
        search_path = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
        environment = {"PYTHONPATH": search_path, "PYTHONUNBUFFERED": "1"}
        with tempfile.TemporaryDirectory(prefix="rcpnb-cell-") as folder:
            script = Path(folder, "cell.py")
            script.write_text(f"# %%gpuprof {line}\n{cell}", encoding="utf-8")
            with Launch(
                [sys.executable, str(script)],
                own_variables=environment,
                shown_name=lambda path: name if path == str(script) else path,
            ) as launch:
                trace = launch.run(request.options)
                trace.info["cell"], trace.sources[name] = name, f"%%gpuprof {line}\n{cell}"
                delivery.deliver(trace)
        if status := trace.info["exit_code"]:
            raise RcpnbError(
                f"The cell's process ended with status {status}; see its output above. "
                "With --fresh, a cell is plain Python and sees none of the notebook's variables."
            )

    def _running_cell_number(self) -> int:
        return len(self.shell.history_manager.input_hist_raw) - 1 if self.shell.history_manager else 0

    def _run_given_cell(self, profiled: ProfiledCell, cell: str) -> Any:
        """For ``run_cell_magic``, whose caller wants the cell's value or exception."""
        ended_by = None
        try:
            source = "\n" + python_body(self.shell, cell)
            name = profiled.code_name = self.shell.compile.cache(source, self._running_cell_number())
            tree = self.shell.transform_ast(self.shell.compile.ast_parse(source, name))
            last: Any = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            namespaces = self.shell.user_global_ns, self.shell.user_ns
            exec(self.shell.compile(tree, name, "exec"), *namespaces)
            value: Any = last and ast.Expression(last.value)
            return value and eval(self.shell.compile(value, name, "eval"), *namespaces)
        except BaseException as error:
            ended_by = error
            raise
        finally:
            profiled.finish(ended_by)
