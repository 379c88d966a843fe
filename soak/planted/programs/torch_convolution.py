import torch
from plant import PLANTED

torch.set_num_threads(1)
images = torch.ones(8, 32, 64, 64)
blur = torch.nn.Conv2d(32, 32, 13 if PLANTED else 1, padding="same")
for _ in range(30):
    blurred = blur(images)  # cause
    torch.tanh(blurred).sum()
