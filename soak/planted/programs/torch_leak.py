import torch
from plant import PLANTED, work

torch.set_num_threads(1)
model = torch.nn.Linear(512, 512)
outputs = []
for _ in range(250):
    output = model(torch.ones(512, 512))  # cause
    output.sum().backward()
    outputs.append(output.detach() if PLANTED else output.sum().item())
    work(10)
