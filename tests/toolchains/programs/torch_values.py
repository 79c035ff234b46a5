"""Small operators are computed on the stand-in, and a decision on anything else is reported."""

import torch
import torch.nn.functional as F


def same(function, *tensors):
    """Raises unless the result is the CPU's. A result that was not computed would be reported."""
    got, wanted = function(*(each.cuda() for each in tensors)).tolist(), function(*tensors).tolist()
    if got != wanted:
        raise ValueError(f"{got} for {wanted}")


lengths, scores = torch.tensor([3, 0, 5, 3]), torch.arange(24.0).reshape(4, 6) % 7
same(lambda x: x.cumsum(0) - x, lengths)
same(lambda x: x[x > 0], lengths)
same(lambda x: x.nonzero(), lengths)
same(lambda x: x.unique(), lengths)
same(lambda x: x.bincount(), lengths)
same(lambda x: x.repeat_interleave(x), lengths)
same(lambda x: F.one_hot(x), lengths)
same(lambda x: (x % 2 + 1) * 2.5, lengths)
same(lambda x: 2**x + torch.isin(3, x) + torch.searchsorted(x.sort().values, 2.5), lengths)
same(lambda x: x.clone().add_(1).mul_(2), lengths)
same(lambda x: torch.arange(int(x.max()), device=x.device) < x[:, None], lengths)
same(lambda x: (x @ x.T).topk(2).values, scores)
same(lambda x: x.sort(stable=True).indices[:, ::2].t(), scores)
same(lambda x, rows: x.clone().index_put_((rows > 0,), x.new_tensor(9.0)), scores, lengths)
same(lambda x: torch.cat(torch._foreach_add(list(x), 1)).half().masked_fill(x.flatten() > 3, -1), scores)

large = torch.randn(2048, 2048, device="cuda")
loss = (large @ large).mean()
print(loss, f"{loss.item():.2f}")
assert torch.allclose(large, large + 1) and (large > 0).all()
torch.testing.assert_close(large.cpu() * 2, large.cpu())
loss.fill_(2)
rows = lengths.cuda()
torch.embedding(large, rows), torch.cat([rows] * 300), torch.cat([large, large])
same(lambda x: x + loss.item() + rows.sum().item(), lengths)

graph, counter = torch.cuda.CUDAGraph(), torch.zeros(1, dtype=torch.long, device="cuda")
with torch.cuda.graph(graph):
    counter += 1
counter.zero_()
graph.replay()
torch.ones(8, device="cuda").sin()  # before any read
torch.linalg.eigvals(large[:8, :8]), scores.repeat(1, 4000).cuda().mode()
steps = counter.item()  # replayed
kept = large[large > 0]  # masked
count = int(large.cpu().sum() > 0)  # on the host
if not (loss * large[0, 0]).isfinite() or not large.isfinite().all():  # finite
    raise ValueError("diverged")
torch.ones(8, device="cuda").cos()  # after a read
