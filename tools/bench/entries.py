"""An entry is one way to compute a row: a bundle of ours, or a peer."""

from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from .workloads import CODE_RESULTS, Workload


class Status(Enum):
    OK = "ok"
    UNSUPPORTED = "unsupported"  # refused by the compiler, or by the peer's library
    FAILED = "failed"  # crashed, faulted or hung
    WRONG = "wrong"  # too far from the float32 result


@dataclass(frozen=True)
class Entry:
    name: str
    is_peer: bool = False
    bundle: Path | None = None
    status: Status = Status.OK
    detail: str = ""  # the schedules in a bundle, or what went wrong
    error: float | None = None
    microseconds: float | None = None
    is_aside: bool = False  # a peer that is reported, but is never the best

    def out(self, status: Status, reason: object) -> "Entry":
        """This entry, out of the contest."""
        return replace(self, status=status, detail=" ".join(str(reason).split()))


@dataclass(frozen=True)
class Contest:
    workload: Workload
    folder: Path  # holds the weights
    entries: list[Entry]

    @property
    def is_worth_timing(self) -> bool:
        return any(not entry.is_peer and entry.status is Status.OK for entry in self.entries)


# The peers of each kind. "triton" runs only on request, or against an mma.sync build.
PEERS = {
    "matmul": ["cublas", "triton"],
    "bias_gelu": ["cublaslt", "eager", "compile"],
    "residual": ["cublaslt", "eager", "compile"],
    "swiglu": ["eager", "compile"],
    "rmsnorm": ["eager", "compile"],
    "layernorm": ["eager", "compile"],
    "softmax": ["eager", "compile"],
    "attention": ["cudnn", "flash"],
    "experts": ["eager", "compile"],
    "paged": ["cudnn", "flash"],
}
ALL_PEERS = sorted({peer for peers in PEERS.values() for peer in peers})
COMPILING_PEERS = ("compile", "triton")


def choose_peers(workload: Workload, wanted: list[str], mma_sync_only: bool) -> list[str]:
    """`wanted` names the peers to keep, and as no-NAME those to drop.

    With `mma_sync_only`, ours was built without wgmma for a card that has it, and by default meets
    the peers that do without it too.
    """
    peers = ["cublaslt"] if workload.dtype in CODE_RESULTS else PEERS[workload.kind]
    if "shortest" in workload.sizes:
        peers = ["flash"]  # PyTorch gives cuDNN no sequences of different lengths.
    if kept := [name for name in wanted if not name.startswith("no-")]:
        peers = [peer for peer in peers if peer in kept]
    elif mma_sync_only and workload.dtype != "f32":
        peers = [peer for peer in peers if peer in ("triton", "flash")] or peers
    else:
        peers = [peer for peer in peers if peer != "triton"]
    return [peer for peer in peers if f"no-{peer}" not in wanted]
