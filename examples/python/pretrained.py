"""A language model from Hugging Face, and batches of real text for it. Needs transformers."""

from collections.abc import Iterator
from pathlib import Path

import torch
from common import BATCH, CONTEXT
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer


class LanguageModel(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        # eval() turns dropout off, whose masks would depend on how the batch is divided.
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, use_cache=False).logits


def batches(name: str, text: Path, steps: int) -> Iterator[Tensor]:
    """Global batches of passages from random places in the text, the same on every rank."""
    words = " ".join(text.read_text(encoding="utf-8").split())
    tokens = torch.tensor(AutoTokenizer.from_pretrained(name).encode(words, verbose=False))
    if len(tokens) <= CONTEXT:
        raise ValueError(f"{text} has {len(tokens)} tokens, and a passage takes {CONTEXT + 1}")
    passages = tokens.unfold(0, CONTEXT + 1, 1)
    generator = torch.Generator().manual_seed(1)
    for _ in range(steps):
        yield passages[torch.randint(len(passages), (BATCH,), generator=generator)]
