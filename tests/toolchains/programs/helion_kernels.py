import helion.language as hl
import torch


def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    out = torch.empty([left.size(0), right.size(1)], dtype=left.dtype, device=left.device)
    for rows, columns in hl.tile(out.size()):
        total = hl.zeros([rows, columns], dtype=torch.float32)
        for step in hl.tile(left.size(1)):
            total = torch.addmm(total, left[rows, step], right[step, columns])
        out[rows, columns] = total
    return out
