"""The widget that shows markup in a notebook, and passes requests from its JavaScript to the kernel."""

import hashlib
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import pandas as pd
import traitlets
from markupsafe import escape

from rcpnb.widgets.base import assets

Answer = Callable[[dict[str, Any]], Any]


class _Runtime(anywidget.AnyWidget):
    """Never displayed. It takes the scripts to the browser once for all panels, even while the kernel is busy."""

    _esm = "export default {}"
    script = traitlets.Unicode().tag(sync=True)
    styles = traitlets.Unicode().tag(sync=True)
    bokehjs = traitlets.Bytes().tag(sync=True)
    digest = traitlets.Unicode().tag(sync=True)


_runtime: _Runtime | None = None


def _shared_runtime(other_than: object = None) -> _Runtime:
    global _runtime
    if _runtime is None or _runtime is other_than or _runtime.comm is None:
        script, styles, bokehjs = assets.script(), assets.styles(), assets.packed_bokehjs()
        digest = hashlib.sha256((script + styles).encode() + bokehjs).hexdigest()
        _runtime = _Runtime(script=script, styles=styles, bokehjs=bokehjs, digest=digest)
    return _runtime


class Panel(anywidget.AnyWidget):
    """Shows markup with interactive charts and tables. ``answer`` replies, in JSON values, to their questions."""

    _esm = assets.read("panel.mjs")
    runtime = anywidget.WidgetTrait().tag(sync=True)
    #: The model's id, which anywidget does not tell its scripts.
    identity = traitlets.Unicode().tag(sync=True)
    markup = traitlets.Unicode().tag(sync=True)
    #: Columns that replace those of the charts' data sources, by the sources' names.
    data = traitlets.Dict().tag(sync=True)
    #: What components keep across a reload of the page. Either side may change it.
    state = traitlets.Dict().tag(sync=True)

    def __init__(self, content: str = "", answer: Answer | None = None, **traits: Any) -> None:
        identity = uuid.uuid4().hex
        super().__init__(
            model_id=identity, identity=identity, runtime=_shared_runtime(), markup=_sendable(content), **traits
        )
        self._answer = answer
        self.on_msg(self._reply)

    def show(self, content: str) -> None:
        with self.hold_sync():
            self.markup, self.data = _sendable(content), {}

    def set_data(self, sources: Mapping[str, Mapping[str, Any]]) -> None:
        """Change the charts in place, which is much quicker than showing new ones."""
        self.data = self.data | {
            source: {name: _json_values(values) for name, values in columns.items()}
            for source, columns in sources.items()
        }

    def close(self) -> None:
        self._answer = None
        super().close()

    def _reply(self, _panel: Any, message: dict[str, Any], _buffers: Any) -> None:
        if "lacks_runtime" in message:
            self.runtime = _shared_runtime(other_than=self.runtime)
            return
        if self._answer is None:
            return
        try:
            self.send({"id": message["id"], "reply": self._answer(message["question"])})
        except Exception as error:  # raised here, it would reach only a log, and the view would wait for ever
            self.send({"id": message["id"], "error": f"{type(error).__name__}: {error}"})


def _sendable(content: str) -> str:
    return str(escape(content)).encode(errors="replace").decode()


def _json_values(values: Any) -> list[Any]:
    return [None if pd.isna(value) else value for value in pd.Series(values).tolist()]
