import torch
from plant import PLANTED
from torch.utils.data import DataLoader


class Images:
    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> torch.Tensor:
        if PLANTED:
            return torch.tensor([(index + pixel) % 255 / 255 for pixel in range(128 * 128)])  # cause
        return torch.arange(index, index + 128 * 128) % 255 / 255


torch.set_num_threads(1)
model = torch.nn.Linear(128 * 128, 64)
for batch in DataLoader(Images(), batch_size=10, num_workers=2):
    model(batch).sum().backward()
