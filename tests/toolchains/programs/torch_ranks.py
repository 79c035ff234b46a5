"""Two ranks, each with its own GPU, agree on a size through NCCL."""

import os

import torch
import torch.distributed as dist

rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
shared = [{"rows": 1000} if rank == 0 else None]
dist.broadcast_object_list(shared)
rows = torch.tensor([shared[0]["rows"] * (rank + 1)], device="cuda")
dist.all_reduce(rows, group=dist.new_group([0, 1]))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 1024).cuda())
for _ in range(2):
    model(torch.randn(rows.item(), 1024, device="cuda").tanh()).sum().backward()  # agreed
torch.empty(15 << 30, dtype=torch.uint8, device="cuda")
dist.barrier()
dist.destroy_process_group()
