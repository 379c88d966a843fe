"""A training loop that is starved by its loader's workers."""

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self) -> int:
        return 3000

    def __getitem__(self, index: int) -> torch.Tensor:
        image = np.random.default_rng(index).random((48, 48), dtype=np.float32)
        image = np.array([np.percentile(row, 50) - row for row in image])  # change
        return torch.from_numpy(image).flatten()


model = torch.nn.Sequential(torch.nn.Linear(48 * 48, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1))
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in DataLoader(Images(), batch_size=50, num_workers=2):
    optimiser.zero_grad()
    model(batch).square().mean().backward()
    optimiser.step()
