"""Each way in which PyTorch gives a device work, on a line of its own."""

import json

import torch
import triton
import triton.language as tl


@triton.jit
def double(data, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(data + at, tl.load(data + at) * 2)


x = torch.randn(4096, 4096).cuda()  # upload
x @ x
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
start.record()
for _ in range(10):
    x @ x  # multiply
end.record()
torch.cuda.synchronize()  # synchronise

for stream in [torch.cuda.Stream(), torch.cuda.Stream()]:
    with torch.cuda.stream(stream):
        torch.cuda._sleep(40_000_000)  # overlap
torch.cuda.synchronize()

double[(x.numel() // 1024,)](x, 1024)  # triton

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = (x.tanh() + 1).clone()  # capture
for _ in range(3):
    graph.replay()  # replay
y.sum().item()  # download

print(json.dumps({"multiply_s": start.elapsed_time(end) / 1000}))
for _ in range(40):
    x @ x  # unfinished
