"""PyTorch: forked loader workers, tensors in shared memory, OpenMP, autograd and compiled regions."""

import torch
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.set_num_threads(2)
inputs = torch.randn(1024, 64, dtype=torch.float64)
loader = DataLoader(TensorDataset(inputs, inputs.sin().sum(1, keepdim=True)), batch_size=32, num_workers=2)
model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.Tanh(), torch.nn.Linear(128, 1)).double()
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    for batch, wanted in loader:
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(batch), wanted)
        loss.backward()
        optimiser.step()
    print(f"{loss.item():.5f}")

try:
    import tare
except ImportError:
    # The soak offers the package only where `block` is among its modes.
    raise SystemExit from None

# Regions leave a compiled function's graph whole, however they are written.
stage = tare.region("stage")


@tare.region("decorated")
@tare.no_profiling
def double(x: torch.Tensor) -> torch.Tensor:
    return x * 2


def forward(x: torch.Tensor) -> torch.Tensor:
    @tare.region("inner")
    @tare.no_profiling
    def shift(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    with tare.region("square") as square:
        x = x @ x
    with stage:
        assert (square.name, stage.name) == ("square", "stage")
        return double(shift(x)).sum()


def broken(x: torch.Tensor) -> torch.Tensor:
    with tare.region("both"), stage:
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()


def counting(graph: torch.fx.GraphModule, _inputs: object) -> object:
    graphs.append(graph)
    return graph.forward


graphs: list[torch.fx.GraphModule] = []
assert torch.compile(forward, backend=counting, fullgraph=True)(torch.ones(2, 2)).item() == 24
torch.compile(broken, backend=counting)(torch.ones(2))
assert len(graphs) == 3
for power in range(10):
    scope: dict[str, object] = {}
    exec(f"def raised(x): return x ** {power}", scope)
    raised = torch.compile(tare.region("power")(scope["raised"]), backend=counting, fullgraph=True)
    assert raised(torch.tensor(2.0)).item() == 2**power
print(len(graphs))
