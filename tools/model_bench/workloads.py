"""What is measured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    family: str
    batch: int
    # Tokens in a sequence; for a generation, in its prompt.
    length: int = 0
    # Tokens to generate, one at a time, with a cache.
    steps: int = 0

    @property
    def capacity(self) -> int:
        return self.length + self.steps

    def dims(self) -> dict[str, int | tuple[int, int]]:
        """For the compiler. One bundle takes a generation's prompt and all its steps."""
        if self.steps:
            return {"batch": self.batch, "seq": (1, self.length), "past": (0, self.capacity)}
        return {"batch": self.batch, "seq": self.length} if self.length else {"batch": self.batch}


WORKLOADS = (
    Workload("bert-1x128", "bert", 1, 128),
    Workload("bert-32x128", "bert", 32, 128),
    Workload("gpt2-1x1024", "gpt2", 1, 1024),
    Workload("vit-32", "vit", 32),
    Workload("llama-1x2048", "llama", 1, 2048),
    Workload("llama-1x1", "llama", 1, 1),
    Workload("llama-decode", "llama", 1, 2048, steps=128),
)
