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
    # The height and width of an image model's input.
    side: int = 0
    # Whether the sequences' lengths spread from an eighth of `length` to the whole.
    is_padded: bool = False
    group: str = "models"

    @property
    def is_convolutional(self) -> bool:
        return self.side > 0

    @property
    def capacity(self) -> int:
        return self.length + self.steps

    def dims(self) -> dict[str, int | tuple[int, int]]:
        """For the compiler. One bundle takes a generation's prompt and all its steps."""
        if self.is_convolutional:
            return {}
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
    Workload("llama-decode-32", "llama", 1, 32, steps=128),
    Workload("qwen3-decode", "qwen3", 1, 32, steps=128),
    Workload("modernbert-8x1024", "modernbert", 8, 1024),
    Workload("dit-xl-8", "dit-xl", 8, side=32),
    Workload("qwen3-1x2048", "qwen3", 1, 2048),
    Workload("whisper-encoder-4", "whisper-encoder", 4),
    Workload("sentences-32x512", "sentences", 32, 512, is_padded=True),
    Workload("resnet50-32", "resnet50", 32, side=224, group="conv-models"),
    Workload("resnet50-1", "resnet50", 1, side=224, group="conv-models"),
    Workload("convnext-32", "convnext_tiny", 32, side=224, group="conv-models"),
    Workload("sd15-unet", "sd15-unet", 2, side=64, group="conv-models"),
    Workload("sd15-vae", "sd15-vae", 1, side=64, group="conv-models"),
    Workload("resnext50-32", "resnext50_32x4d", 32, side=224, group="conv-families"),
    Workload("mobilenetv3-32", "mobilenetv3_large_100", 32, side=224, group="conv-families"),
    Workload("efficientnet-32", "efficientnet_b0", 32, side=224, group="conv-families"),
    Workload("cspdarknet53-8", "cspdarknet53", 8, side=640, group="conv-families"),
    Workload("densenet121-32", "densenet121", 32, side=224, group="conv-families"),
)
