"""Two training steps of a random Llama from `transformers`: `llama_step.py small|8b [compile]`."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

SIZES = {
    # The layers, the width, the MLP's width, the heads, the key-value heads, the vocabulary and the batch.
    "small": (8, 2048, 5632, 16, 4, 32000, (4, 1024)),
    "8b": (32, 4096, 14336, 32, 8, 128256, (1, 4096)),
}


def train(size, *options):
    layers, width, inner, heads, shared_heads, vocabulary, batch = SIZES[size]
    config = LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=inner,
        num_attention_heads=heads,
        num_key_value_heads=shared_heads,
        vocab_size=vocabulary,
        max_position_embeddings=batch[1],
        use_cache=False,
    )
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    forward = torch.compile(model) if "compile" in options else model
    for _ in range(2):
        tokens = torch.randint(vocabulary, batch).cuda()
        loss = forward(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"loss {loss.item():.3f}")
    print("peak", torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())


if __name__ == "__main__":
    train(*sys.argv[1:])
