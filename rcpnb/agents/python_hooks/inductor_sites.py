"""Finds what each launch in Inductor's generated code stands for: its operators, its module and the user's line.

Inductor's comments name nodes of Dynamo's graph, and its line map has one stack trace for each launch. Both may come
from the disk cache, with another notebook's files and lines. So a trace only finds nodes, by the text of its code.
Code for a CUDA graph has no line map. There, the printed backward graph gives one line of each trace.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

_COMMENT = re.compile(r"\s+# .*Source Nodes: \[(.*)\], Original ATen: \[(.*)\]")
_CALL = re.compile(
    r"\s+(?:\w+ = )?(?:(?P<kernel>\w+(?=\.run\()|cpp_fused\w*)(?:\.run)?"
    r"|(?:extern_kernels|aten|torch\.ops\.(?P<library>\w+)|\w+(?=\.copy_))\.(?P<operator>\w+)[\w.]*)\("
)
_MAIN_FUNCTION = re.compile(r"\s*def (?:call|partition_\d+)\(")
_KERNEL_CODE = re.compile(r"('''|\"\"\").*?\1", re.DOTALL)
_NODE_OR_HEADING = re.compile(r'^ +(?:(\w+)(?:: ".*?")? = |#(?:.*?, code: (.*))?)', re.MULTILINE)
_PRODUCT = re.compile(r"mm|matmul|linear|einsum|conv(?!ert)|attention|attn|dot|transformer")
_FRAME = re.compile(r'File "(.*)", line (\d+), in (\S+)')
_OWN_MODULE = re.compile(r"L\['(?:self|fn)'\]")


class Site(NamedTuple):
    line: int
    #: That of one of PyTorch's own operators, or else of the global that the line calls.
    name: str
    #: See ``LaunchSite`` in native/torch/launch_sites.h.
    submodule: str | None
    module: str
    fused: str
    frames: tuple[tuple[str, str, int], ...]


class _Launch(NamedTuple):
    line: int
    name: str
    fused: str
    node_names: list[str]
    traces: list[str]


def launch_sites(graph: Any, nodes: list[Any]) -> Iterator[Site]:
    """``graph`` is a CompiledFxGraph. ``nodes`` are those of Dynamo's graph. Here a node is its position among them."""
    by_name, by_trace = {node.name: at for at, node in enumerate(nodes)}, defaultdict(set)
    for at, node in enumerate(nodes):
        if trace := node.meta.get("stack_trace"):
            code = _FRAME.sub("", trace)
            for key in code, *filter(None, map(str.strip, code.splitlines())):
                by_trace[key].add(at)
    # In the backward pass, the comments also name that graph's own nodes, and these names may clash.
    own_text = getattr(graph, "inductor_post_grad_graph_str", "") if graph.fx_kwargs.get("is_backward") else ""
    own_lines = dict(_lines_of_nodes(own_text or ""))
    steps = {name: step for step, name in enumerate(own_lines)}

    products = {
        at for at, node in enumerate(nodes) if _PRODUCT.search(str(getattr(node.target, "__name__", node.target)))
    }

    frames_of, paths_of = cache(lambda at: _frames(nodes[at])), cache(lambda at: _paths(nodes[at]))

    found, anchors = [], {}
    for launch in _launches(graph):
        if not launch.traces:
            launch.traces.extend(filter(None, map(own_lines.get, launch.node_names)))
        named = {by_name[name] for name in launch.node_names if name in by_name and name not in steps}
        traced = {at for trace in launch.traces for at in by_trace[trace]}
        is_product = "::" in launch.name and _PRODUCT.search(launch.name)
        if is_product:  # and not the views and casts of its inputs
            named, traced = named & products, traced & products
        step = max((steps[name] for name in launch.node_names if name in steps), default=None)
        if is_product or not steps:  # a fused backward kernel names only the forward nodes that it computes again
            traced = named & traced or traced
        if is_product and step is not None and len(traced) == 1:
            [anchors[step]] = traced
        found.append((launch, named, traced, step))

    for launch, named, traced, step in found:
        if step is not None:  # the layers share a trace, but the backward pass visits them in reverse
            latest = min((at for each, at in anchors.items() if each < step), default=len(nodes))
            earliest = max((at for each, at in anchors.items() if each > step), default=0)
            traced = {at for at in traced if earliest <= at <= latest} or traced
        last = traced & by_trace[launch.traces[-1]] if traced else sorted(named)[-1:]
        frames = tuple(_common([frames_of(at) for at in last]))
        relative, whole = ([paths_of(at)[kind] for at in named | traced] for kind in (0, 1))
        submodule = None if None in relative else "".join(f".{part}" for part in _common(relative))
        yield Site(launch.line, launch.name, submodule, ".".join(_common(whole)), launch.fused, frames)


def _launches(graph: Any) -> list[_Launch]:
    marks = defaultdict(list)
    for line, trace in graph.cache_linemap or []:
        marks[line].append(_FRAME.sub("", trace or "").partition("Gradient addition node")[0])
    launches: list[_Launch] = []
    names, fused, traces, is_subgraph = "", "", [], False
    wrapper = _KERNEL_CODE.sub(lambda code: "\n" * code[0].count("\n"), graph.source_code)
    for number, text in enumerate(wrapper.split("\n"), 1):
        traces += marks.get(number, [])
        if comment := _COMMENT.match(text):
            names, fused = comment.groups()
        elif call := _CALL.match(text):
            if not traces and launches and launches[-1].name.startswith("cpp_") and launches[-1].traces:
                traces = [launches[-1].traces.pop()]  # a CPU kernel is written only when the next launch begins
            name = call["kernel"] or f"{call['library'] or 'aten'}::{call['operator']}"
            # The nodes of a subgraph, such as a branch of torch.cond, have names of their own.
            launches.append(_Launch(number, name, fused, [] if is_subgraph else names.split(", "), traces))
            names, fused, traces = "", "", []
        elif text.lstrip().startswith("def "):
            names, fused, is_subgraph = "", "", not _MAIN_FUNCTION.match(text)
    return launches


def _lines_of_nodes(printed_graph: str) -> Iterator[tuple[str, str]]:
    """Each node's name, and the user's code from the heading above it."""
    code = ""
    for name, heading in _NODE_OR_HEADING.findall(printed_graph):
        if name:
            yield name, code
        else:
            code = heading.strip()


def _frames(node: Any) -> list[tuple[str, str, int]]:
    return [(file, function, int(line)) for file, line, function in _FRAME.findall(node.meta.get("stack_trace") or "")]


def _paths(node: Any) -> tuple[list[str] | None, list[str]]:
    """Of the node's module: the path below the module that runs the graph, and the whole path."""
    calls = list(node.meta.get("nn_module_stack", {}).values()) or [("L['self']", None)]
    (outermost, kind), (innermost, _) = calls[0], calls[-1]
    own, is_known = _OWN_MODULE.match(innermost), kind and innermost.startswith(outermost)
    whole = [kind.__name__, *_parts(innermost[len(outermost) :])] if is_known else []
    return _parts(innermost[own.end() :]) if own else None, whole


def _common(paths: list[Any]) -> list[Any]:
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))]


def _parts(source: str) -> list[str]:
    """Of a path such as ``._modules['blocks'][0].attn``."""
    hidden = ("_modules", "_orig_mod", "_checkpoint_wrapped_module")
    return [part for part in re.findall(r"[^.\[\]']+", source) if part not in hidden]
