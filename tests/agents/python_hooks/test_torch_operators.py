"""PyTorch's operators, on the CPU. One notebook kernel serves most tests, so that PyTorch is imported once."""

import ast
import itertools
import json
import re
import sys

import pandas as pd
import pytest
from support.frameworks import needs
from support.notebook import Kernel

import rcpnb

pytestmark = needs("torch")

MODEL = """\
import torch, rcpnb
from torch import nn
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 8)
    def forward(self, x):
        hidden = self.up(x).relu()
        return self.down(hidden)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(), Block())
    def forward(self, x):
        return self.blocks(x)
torch.set_num_threads(1)
model, x = Net(), torch.ones(4, 8)
optimizer = torch.optim.SGD(model.parameters(), foreach=True)
"""
UP, DOWN = 8, 9  # lines of that cell
LAYERS = [(f"Net.blocks.{n}.{name}", line) for n in "01" for name, line in [("up", UP), ("down", DOWN)]]
TRAINING = """\
for (batch,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x), 4):
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """Runs the second code in a profile, after the first."""
    folder, numbers = tmp_path_factory.mktemp("torch"), itertools.count()
    kernel = Kernel(folder)

    def run(code):
        outputs = kernel.run(code)
        assert outputs.status == "ok", outputs.error

    def profile(earlier, code, first_line="with rcpnb.profile() as p:"):
        run(earlier)
        indent = " " * first_line.endswith(":")
        run("\n".join([first_line, *(indent + line for line in code.splitlines())]))
        run(f"p.save({str(path := folder / f'{next(numbers)}.rcpnb')!r})")
        return rcpnb.load(path)

    run(MODEL)
    yield profile
    kernel.close()


@pytest.fixture(scope="module")
def training(profiled):
    return profiled("%load_ext rcpnb", TRAINING, "%%gpuprof p")


def rows(p, name, *columns):
    found = p.operators[p.operators["name"] == name][list(columns)].astype(object)
    return [row if len(row) > 1 else row[0] for row in found.where(found.notna(), None).itertuples(False, None)]


def test_forward_operators_have_their_inputs_module_line_and_stack(training):
    operators = training.operators
    first = operators[operators["name"] == "aten::addmm"].iloc[0]
    frames = training.stacks[training.stacks["stack"] == first["stack"]]

    assert rows(training, "aten::addmm", "module", "line") == LAYERS
    assert json.loads(first["shapes"]) == [[16], [4, 8], [8, 16]]
    assert json.loads(first["dtypes"]) == ["float32"] * 3
    assert (first["framework"], first["phase"]) == ("torch", "forward")
    assert operators["name"][first["parent"]] == "aten::linear"
    assert training._trace.sources[first["file"]].strip() == MODEL.strip()
    assert frames["function"][frames["user"]].tolist() == ["<module>", "Net.forward", "Block.forward"]
    assert rows(training, "aten::relu", "module") == ["Net.blocks.0", "Net.blocks.1"]


def test_each_operator_lies_within_its_parent(training):
    children = training.operators.dropna(subset="parent")
    parents = training.operators.loc[children["parent"]].set_axis(children.index)

    assert len(children) > 50
    assert ((parents["start_ns"] <= children["start_ns"]) & (children["end_ns"] <= parents["end_ns"])).all()


def test_backward_operators_have_the_module_and_line_of_the_forward_ones(training):
    engine = "autograd::engine::evaluate_function: "

    for name in "AddmmBackward0", engine + "AddmmBackward0":
        assert rows(training, name, "module", "line") == LAYERS[::-1]
    assert set(rows(training, "aten::mm", "module", "line")) == set(LAYERS)
    assert set(rows(training, "aten::mm", "phase")) == {"backward"}
    assert sorted(rows(training, "torch::autograd::AccumulateGrad", "module", "line")) == sorted(LAYERS * 2)
    assert rows(training, "MeanBackward0", "module", "line") == [(None, 3)]


def test_the_loss_the_optimizer_and_the_loader_have_their_phases(training):
    [shapes] = rows(training, "aten::_foreach_add_", "shapes")

    assert set(rows(training, "aten::mean", "phase", "module")) == {("forward", None)}
    assert rows(training, "aten::_foreach_add_", "phase", "line") == [("optimizer", 5)]
    assert json.loads(shapes)[0] == [[16, 8], [16], [8, 16], [8]] * 2
    assert rows(training, "Optimizer.step#SGD.step", "phase") == ["optimizer"]
    assert rows(training, "aten::stack", "phase", "line") == [("data", 2)]
    assert rows(training, "aten::ones_like", "phase", "line") == [(None, 4)]


def test_torch_profiler_runs_alongside_and_sees_the_same_operators(profiled):
    code = """\
with torch.profiler.profile(record_shapes=True) as theirs:
    model(x).sum().backward()
with torch.profiler.record_function(repr([each.name() for each in theirs.profiler.kineto_results.events()])): pass"""
    *names, theirs = profiled("", code).operators["name"]
    left_out = "empty.*|as_strided|view|t|transpose|expand|detach|resolve_conj"

    assert len(names) > 50
    assert names == [name for name in ast.literal_eval(theirs) if not re.fullmatch(f"(aten::)?({left_out})", name)]


def test_inputs_of_every_kind(profiled):
    earlier = """\
image, nested = torch.ones(1, 3, 8, 8), torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
filters, many, absent = torch.ones(6, 1, 3, 3), torch.ones([1] * 7, dtype=torch.bfloat16), x.to("meta")"""
    code = "torch.conv2d(image, filters, None, 2, 1, 1, 3), many.neg(), x[:0].cos(), nested.relu(), absent.sin()"
    p = profiled(earlier, code)
    [(shapes, scalars)] = rows(p, "aten::convolution", "shapes", "scalars")

    assert json.loads(shapes) == [[1, 3, 8, 8], [6, 1, 3, 3]]
    assert json.loads(scalars) == [None, None, None, [2, 2], [1, 1], [1, 1], False, [0, 0], 3]
    assert rows(p, "aten::neg", "shapes", "dtypes") == [("[[1, 1, 1, 1, 1, 1, 1]]", '["bfloat16"]')]
    assert rows(p, "aten::cos", "shapes") == ["[[0, 8]]"]
    assert rows(p, "aten::relu", "shapes", "dtypes")[0] == (None, '["float32"]')
    assert rows(p, "aten::sin", "shapes") == []


def test_modules_are_named_however_they_are_reached(profiled):
    earlier = """\
class Loose(nn.Module):
    def encode(self, x):
        return nn.Tanh()(x)
class Broken(nn.Module):
    def forward(self, x):
        return x @ x"""
    code = """\
first, second = nn.Sequential(nn.Sigmoid()), nn.Sequential(nn.Sigmoid())
first[0](x), first(x), second(x), first[0](x), Loose().encode(x)
for kind in nn.GELU, nn.SiLU, nn.GELU:  # each may get the address of the last
    kind()(x)
try: Broken()(x)
except RuntimeError: x.exp()
torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False).sum().backward()"""
    p = profiled(earlier, code)

    assert rows(p, "aten::sigmoid", "module") == ["Sigmoid", "Sequential.0", "Sequential#2.0", "Sequential.0"]
    assert rows(p, "aten::tanh", "module") == ["Loose.Tanh"]
    assert rows(p, "aten::gelu", "module") + rows(p, "aten::silu", "module") == ["GELU", "GELU", "SiLU"]
    assert rows(p, "aten::matmul", "module") + rows(p, "aten::exp", "parent") == ["Broken", None]
    assert rows(p, "aten::relu", "module", "phase")[2:] == [("Net.blocks.0", "backward"), ("Net.blocks.1", "backward")]


def test_the_model_that_an_optimizer_runs_again_is_in_the_forward_pass(profiled):
    p = profiled("model(x).sum().backward()", "optimizer.step(lambda: model(x).sum())")

    assert rows(p, "aten::addmm", "module", "phase")[0] == ("Net.blocks.0.up", "forward")
    assert set(rows(p, "aten::sum", "phase")) == {"forward"}
    assert rows(p, "aten::_foreach_add_", "phase") == ["optimizer"]


def test_threads_have_their_own_operators(profiled):
    code = """\
with concurrent.futures.ThreadPoolExecutor(3) as pool, torch.profiler.record_function("waiting"):
    losses = list(pool.map(lambda _: model(x).sum(), range(6)))
sum(losses).backward()"""
    p = profiled("import concurrent.futures", code)

    assert set(rows(p, "aten::linear", "parent")) == {None}
    assert sorted(rows(p, "AddmmBackward0", "module", "line")) == sorted(LAYERS * 6)


def test_ddp_leaves_paths_as_they_are_and_its_collectives_are_operators(profiled):
    earlier = """\
import os
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
parallel = nn.parallel.DistributedDataParallel(Net())"""
    p = profiled(earlier, "parallel(x).sum().backward()\ntorch.distributed.destroy_process_group()")

    assert rows(p, "AddmmBackward0", "module", "line") == LAYERS[::-1]
    assert rows(p, "c10d::allreduce_", "phase") == ["backward"]
    assert rows(p, "gloo:all_reduce", "tid", "parent") == [(None, None)]


def test_only_the_views_that_the_program_makes_itself_have_rows(profiled):
    p = profiled("", "torch.empty(8, 8).t() @ model.blocks[0].up.weight.t()")

    assert rows(p, "aten::t", "parent") == [None, None]
    assert len(rows(p, "aten::empty", "parent")) == len(rows(p, "aten::mm", "parent")) == 1
    assert not p.operators["name"].isin(["aten::transpose", "aten::as_strided"]).any()


def test_a_model_compiled_earlier_has_its_layers_and_is_not_compiled_again(profiled):
    earlier = """\
import torch._inductor.config as config
config.cpp.vec_isa_ok = config.cpp_cache_precompile_headers = False  # which take most of the time
config.compile_threads = 1
fast = torch.compile(Net())
fast(x).sum().backward()
torch.compiler.set_stance("fail_on_recompile")"""
    p = profiled(earlier, "fast(x).sum().backward()\ntorch.compiler.set_stance('default')")
    fused = p.operators[p.operators["name"].str.startswith("cpp_fused_relu")]

    assert rows(p, "aten::addmm", "module", "line") == LAYERS
    assert "aten.addmm" in rows(p, "aten::addmm", "fused")[0]
    assert fused[["line", "phase", "shapes"]].to_numpy().tolist() == [[UP, "forward", "[[4, 16]]"]] * 2
    assert (
        set(LAYERS[1:])
        <= set(rows(p, "aten::mm", "module", "line"))
        <= {*LAYERS, ("Net.blocks", UP), ("Net.blocks", DOWN)}
    )
    assert set(rows(p, "aten::mm", "phase")) == {"backward"}


def test_code_that_was_split_off_for_a_cuda_graph_has_its_layers(profiled):
    earlier = """\
from unittest import mock
from torch._inductor import config, scheduler
torch.compiler.reset()
fast = torch.compile(nn.Sequential(Block()))
with (
    config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False, "compile_threads": 1}),
    config.patch(fx_graph_cache=False),
    mock.patch.object(scheduler.Scheduler, "should_partition", return_value=None),
):
    fast(x).sum().backward()"""
    p = profiled(earlier, "fast(x).sum().backward()")
    up, down = ("Sequential.0.up", UP), ("Sequential.0.down", DOWN)

    assert rows(p, "aten::addmm", "module", "line") == [up, down]
    assert rows(p, "aten::mm", "module", "line") == [down, down, up]


def test_a_branch_of_cond_does_not_take_another_layers_place(profiled):
    earlier = """\
class Choice(Block):
    def forward(self, x):
        hidden = self.up(x)
        return torch.cond(flag, self.down, lambda hidden: self.down(hidden), (hidden,))
fast, flag = torch.compile(Choice().requires_grad_(False)), torch.tensor(True)
fast(x)"""

    assert rows(profiled(earlier, "fast(x)"), "aten::addmm", "module") == ["Choice.up", "Choice"]


def test_what_the_compiler_runs_on_made_up_tensors_is_left_out(profiled):
    p = profiled("", "torch.compile(lambda x: x.tan() + 1, backend='aot_eager')(x)")

    assert set(rows(p, "aten::tan", "shapes")) == {"[[4, 8]]"}
    assert len(p.operators) < 20


def test_a_large_profile_has_the_same_rows(profiled):
    code = "with torch.profiler.record_function('all'):\n    model.zero_grad(), model(model(x)).sum().backward()"
    whole = profiled("", code)
    chunked = profiled("from support.large import all_large", code, "with all_large(80), rcpnb.profile() as p:")
    columns = ["name", "parent", "module", "phase", "line", "shapes"]

    assert len(whole.operators) > 100
    pd.testing.assert_frame_equal(chunked.operators[columns], whole.operators[columns])


def test_operators_can_be_paused_or_left_out(profiled):
    paused = profiled("", "rcpnb.pause(), x.sin(), rcpnb.resume(), x.cos()")

    assert paused.operators["name"].tolist() == ["aten::cos"]
    assert profiled("", "model(x)", "%%gpuprof p --no-operators").operators.empty


@pytest.mark.parametrize(
    "change", ["patch('torch.__version__', '9.1.0')", "patch.dict(hook._LAYOUTS, {(2, 13): (64, 10, 14)})"]
)
def test_an_unknown_version_or_layout_gives_the_plain_trace_and_says_so(profiled, change):
    earlier = "from unittest.mock import patch\nfrom rcpnb.agents.python_hooks import torch_operators as hook"
    p = profiled(earlier, "model(x)", f"with {change}, rcpnb.profile() as p:")

    assert p.operators.empty
    assert any("does not know PyTorch" in warning for warning in p.info["warnings"])


def test_a_launched_program_has_operators_and_its_loaders_workers_have_none(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(MODEL.replace(", rcpnb", "") + TRAINING.replace(", 4)", ", 4, num_workers=1)"))
    p = rcpnb.launch([sys.executable, script])

    assert p.info["exit_code"] == 0
    assert p.info["complete"]
    assert rows(p, "AddmmBackward0", "module", "line") == LAYERS[::-1]
    assert p.operators["pid"].nunique() == 1
    assert "data" in set(p.operators["phase"])
