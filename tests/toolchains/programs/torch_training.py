"""What training scripts use, on the stand-in. None of it is at fault, or decides by a kernel's output."""

import gc
import io
import time

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

assert torch.cuda.get_device_name() == "NVIDIA GeForce RTX 3090" and torch.cuda.device_count() == 1
properties = torch.cuda.get_device_properties()
assert (properties.multi_processor_count, properties.total_memory) == (82, 24 << 30)

data = torch.utils.data.TensorDataset(torch.randn(16, 3, 64, 64), torch.arange(16) % 4)
model = nn.Sequential(
    nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(4)
).cuda()
model(torch.randn(2, 3, 64, 64, device="cuda"))
optimizer = torch.optim.AdamW(model.parameters())
for images, labels in torch.utils.data.DataLoader(data, 8, num_workers=1, pin_memory=True):
    with torch.autocast("cuda", torch.bfloat16):
        scores = checkpoint(model, images.cuda(non_blocking=True), use_reentrant=False)
        loss = nn.functional.cross_entropy(scores, labels.cuda())
    loss.backward()  # backward
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(f"{loss.item():.3f}")
torch.save(model.state_dict(), saved := io.BytesIO())
model.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))

for network in (nn.LSTM(8, 16, 2, bidirectional=True, proj_size=4), nn.GRU(8, 16, bias=False)):
    network.cuda()(torch.randn(5, 2, 8, device="cuda"))[0].sum().backward()
heads = torch.randn(2, 4, 128, 64, device="cuda", dtype=torch.half, requires_grad=True)
for backend in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
    with sdpa_kernel(backend):
        nn.functional.scaled_dot_product_attention(heads, heads, heads).sum().backward()
square = torch.randn(1024, 1024, device="cuda")
(
    torch.linalg.inv(square),
    torch.linalg.eigh(square),
    torch.linalg.qr(square),
    torch.fft.rfft2(square),
)  # libraries
torch.eye(8, device="cuda").to_sparse_csr() @ square[:8]

# No tensor may wait for the collector, or the peak would be too high.
gc.collect()
gc.disable()
held = torch.cuda.memory_allocated()
torch.autograd.grad((heads * heads + heads).sum(), heads)
# Autograd's own thread lets go of its last buffers a moment after the call returns.
for _ in range(500):
    time.sleep(0.01 * (torch.cuda.memory_allocated() != held))
assert torch.cuda.memory_allocated() == held
gc.enable()

start, end, side = torch.cuda.Event(True), torch.cuda.Event(True), torch.cuda.Stream()
with torch.cuda.stream(side):
    start.record()
    square.digamma().lgamma()  # compiled at run time
    end.record()
torch.cuda.current_stream().wait_stream(side)
assert start.elapsed_time(end) > 0

try:
    torch.empty(30 << 30, dtype=torch.uint8, device="cuda")  # caught
except torch.OutOfMemoryError:
    torch.empty(20 << 30, dtype=torch.uint8, device="cuda").zero_()
