"""A training loop that leaves the device idle while it waits for input."""

import json
import time

import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 9), nn.AdaptiveAvgPool2d(1)).cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
images = torch.randn(32, 3, 128, 128).pin_memory()
for _ in range(3):
    time.sleep(0.1)  # input
    batch = images.cuda(non_blocking=True)  # upload
    loss = model(batch).sum()  # forward
    loss.backward()  # backward
    optimiser.step()  # step
    optimiser.zero_grad()
    loss.item()  # download
print(json.dumps({}))
