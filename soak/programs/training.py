"""PyTorch: forked loader workers, tensors in shared memory, OpenMP and autograd."""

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
