"""The operators of kernels and copies. tests/agents/python_hooks has what needs no GPU."""

import pytest
from support.cuda import next_line

import rcpnb

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]

LAYERS = {f"Sequential.{number}" for number in (0, 2, 4)}


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")  # a pool that is still starting would draw a warning
    return pytest.importorskip("torch")


def network(torch):
    """A model, its step, and the line that calls the model."""
    nn, x = torch.nn, torch.randn(256, 256, device="cuda", requires_grad=True)
    model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256)).cuda()
    line = next_line() + 2

    def step(call=model):
        call(x).sum().backward()

    return model, step, line


def kernels_of(p):
    assert p.info["warnings"] == []
    kernels = p.kernels.join(p.operators[["module", "phase", "fused"]], "operator")
    kernels["name_of"] = kernels["operator"].map(p.operators["name"])
    print(kernels[["name", "name_of", "module", "phase", "line"]].to_string(max_colwidth=45))
    assert kernels["operator"].notna().all()
    return kernels


def modules_of(kernels, operator, phase):
    return set(kernels["module"][(kernels["name_of"] == operator) & (kernels["phase"] == phase)])


def test_kernels_of_both_passes_and_copies_have_their_operators(torch):
    _, step, line = network(torch)
    step()
    with rcpnb.profile() as p:
        step()
        torch.ones(4).cuda()
    kernels = kernels_of(p)

    assert modules_of(kernels, "aten::addmm", "forward") == modules_of(kernels, "aten::mm", "backward") == LAYERS
    assert set(kernels[["file", "line"]].itertuples(False, None)) == {(__file__, line)}
    assert p.operators["name"][p.transfers["operator"].iloc[-1]] == "aten::copy_"


def test_a_replayed_kernel_has_the_operator_that_it_was_captured_from(torch):
    model, step, line = network(torch)
    earlier, graph, stream = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(earlier, stream=stream):
        step()
    with rcpnb.profile() as p:
        with torch.cuda.graph(graph, stream=stream):
            step()
        for each in graph, graph, earlier:
            each.replay()
    kernels = kernels_of(p)
    first, second, unknown = (own for _, own in [*kernels.groupby("call")][-3:])

    assert modules_of(first, "aten::addmm", "forward") == modules_of(first, "aten::mm", "backward") == LAYERS
    assert first["name_of"].tolist() == second["name_of"].tolist()
    assert set(first["line"]) == {line}
    assert set(p.operators["name"][p.operators["parent"][first["operator"]]]) == {"CUDAGraph.replay"}
    assert set(unknown["name_of"]) == {"CUDAGraph.replay"}
    assert model[0].weight.grad.isfinite().all()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_kernels_of_a_model_compiled_earlier_have_their_layers(torch, mode):
    model, step, _ = network(torch)
    compiled = torch.compile(model, mode=mode)
    for _ in range(4):
        model.zero_grad()
        step(lambda x: compiled(x.detach()))
    with torch.compiler.set_stance("fail_on_recompile"), rcpnb.profile() as p:
        model.zero_grad()
        step(lambda x: compiled(x.detach()))
    kernels = kernels_of(p)
    fused = kernels[kernels["name"].str.contains("triton.*gelu")]
    products = kernels[kernels["name_of"].isin(["aten::mm", "aten::addmm"])]

    assert (fused["name"].astype(str) == fused["name_of"].astype(str)).all()
    assert fused["fused"].str.contains("aten.gelu").all()
    assert fused["phase"].tolist() == ["forward"] * 2 + ["backward"] * 2
    assert set(products["module"][products["phase"] == "forward"]) == LAYERS
    assert set(products["module"]) <= {*LAYERS, "Sequential"}
    assert kernels["line"].notna().all()


def test_the_collectives_of_ddp_are_in_the_backward_pass(torch, monkeypatch):
    model, step, _ = network(torch)
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    step(parallel)
    with rcpnb.profile() as p:
        step(parallel)
    torch.distributed.destroy_process_group()

    assert modules_of(kernels_of(p), "aten::mm", "backward") == LAYERS
    assert set(p.operators["phase"][p.operators["name"] == "c10d::allreduce_"]) == {"backward"}
