"""Device memory that rises to a peak, is given back, and rises less."""

import json

import torch

first = torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
second = torch.empty(500 << 20, dtype=torch.uint8, device="cuda")
del first, second
torch.cuda.synchronize()
torch.cuda.empty_cache()
third = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
print(json.dumps({"peak_bytes": torch.cuda.max_memory_reserved()}))
