"""A model's usual step, and then its modules, operators and steps in tabs."""

from collections.abc import Mapping
from functools import cached_property

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.models.model import Model, model_of
from rcpnb.core.analysis.models.module_summary import module_summary
from rcpnb.core.analysis.models.operator_summary import operator_sizes
from rcpnb.core.model.device_peaks import Peaks
from rcpnb.core.model.trace import Trace
from rcpnb.widgets.base import html
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.links import LinkingView
from rcpnb.widgets.model import operators, steps
from rcpnb.widgets.model.module_tree import module_tree

_EMPTY = "This profile has no operators of PyTorch or JAX, and no loop of launches. Profile a cell that runs a model."
_NO_MODULES = "No operator has a module. For a trace of torch.profiler, record with `with_stack=True`."


class ModelView(LinkingView):
    """``steps``, ``modules`` and ``operators`` hold its numbers. The last two are means over the steady steps."""

    title = "Model"

    def __init__(self, trace: Trace, peaks: Mapping[str, float] | None = None) -> None:
        super().__init__(trace)
        self._model = model_of(trace) if peaks is None else Model(trace, Peaks.given(peaks))

    @classmethod
    def applies(cls, trace: Trace) -> bool:
        return trace.row_count("operators") > 0

    @classmethod
    def opens_first(cls, trace: Trace) -> bool:
        """A model on the CPU has little else to show."""
        return not trace.row_count("kernels")

    @cached_property
    def steps(self) -> pd.DataFrame:
        return self._model.summary("steps")

    @cached_property
    def modules(self) -> pd.DataFrame:
        return module_summary(self._model.costs, self._model.steady)

    @cached_property
    def operators(self) -> pd.DataFrame:
        return operator_sizes(self._model.costs, self._model.steady)

    def _empty_message(self) -> str | None:
        return None if self.applies(self._trace) or len(self.steps) else _EMPTY

    def _render(self, form: Form) -> Markup:
        model, pages = self._model, {}
        scope = "in a steady step" if len(self.steps) else "in the whole run"
        if self.applies(self._trace):
            tree = module_tree(self.modules, model.costs.on_device, scope, form)
            pages["Modules"] = tree if len(self.modules) else html.note(_NO_MODULES, "empty")
            pages["Operators"] = operators.page(self.operators, model.costs, scope, form)
            if self.modules.empty:
                pages["Modules"] = pages.pop("Modules")
        if len(self.steps) and (form.interactive or not pages):
            pages["Steps"] = steps.page(self.steps, form)
        head = steps.usual_step(model) + operators.peak_note(self.operators, model)
        return head + (html.tabs(pages) if form.interactive and len(pages) > 1 else html.join(pages.values()))
