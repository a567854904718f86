"""Each workload in PyTorch: the float32 reference, and the peers that ours is timed against."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .workloads import EPSILON, PRODUCT_KINDS, Workload

Tensor = Any
# Takes the operands in order, with matrix weights seen as [n,k] however they are stored.
Function = Callable[..., Tensor]

TORCH_TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "i8": torch.int8,
}


def _matmul(a: Tensor, w: Tensor) -> Tensor:
    return torch.matmul(a, w.T)


def _bias_gelu(a: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(functional.linear(a, w, bias), approximate="tanh")


def _residual(a: Tensor, w: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
    return functional.linear(a, w, bias) + residual


def _swiglu(a: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(functional.linear(a, gate)) * functional.linear(a, up)


def _rmsnorm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, EPSILON)


def _layernorm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, gain.shape, gain, bias, EPSILON)


def _softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def _route(top: int, a: Tensor, router: Tensor) -> tuple[Tensor, Tensor]:
    odds, choices = functional.linear(a, router).softmax(-1, dtype=torch.float32).topk(top)
    return (odds / odds.sum(-1, keepdim=True)).to(a.dtype), choices


def _mixture(top: int, a: Tensor, router: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    shares, choices = _route(top, a, router)
    experts, order = choices.flatten().sort()
    every = torch.arange(len(router), device=a.device)
    ends = torch.searchsorted(experts, every, right=True, out_int32=True)
    gate, up = torch._grouped_mm(a[order // top], gate_up.mT, ends).chunk(2, -1)
    each = torch._grouped_mm(functional.silu(gate) * up, down.mT, ends)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=a.device))
    return (each[places.view(-1, top)] * shares[..., None]).sum(1)


def _reference_mixture(top: int, a: Tensor, router: Tensor, *stacks: Tensor) -> Tensor:
    shares, choices = _route(top, a, router)
    out = torch.zeros_like(a)
    for expert, (gate_up, down) in enumerate(zip(*stacks, strict=True)):
        tokens, picks = torch.where(choices == expert)
        out[tokens] += _swiglu(a[tokens], *gate_up.chunk(2)) @ down.T * shares[tokens, picks, None]
    return out


_EAGER: dict[str, Function] = {
    "matmul": _matmul,
    "bias_gelu": _bias_gelu,
    "residual": _residual,
    "swiglu": _swiglu,
    "rmsnorm": _rmsnorm,
    "layernorm": _layernorm,
    "softmax": _softmax,
}


@functools.cache
def _one(device: Any) -> Tensor:
    return torch.ones((), device=device)


def _cublaslt(workload: Workload) -> Function:
    if workload.kind == "bias_gelu":
        return lambda a, w, bias: torch._addmm_activation(bias, a, w.T, use_gelu=True)
    if workload.kind == "residual":
        return lambda a, w, bias, residual: torch.addmm(bias, a, w.T).add_(residual)
    if workload.dtype == "i8":
        return lambda a, w: torch._int_mm(a, w.T)
    return lambda a, w: torch._scaled_mm(
        a, w.T, _one(a.device), _one(a.device), out_dtype=torch.bfloat16
    )


def _attention(backend: Any, is_causal: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(
            q, k, v, is_causal=is_causal, enable_gqa=q.shape[1] != k.shape[1]
        )


def page_tables(workload: Workload, device: Any) -> dict[str, Tensor]:
    """The inputs that --paged adds. The pages are in no order."""
    lengths = torch.tensor(workload.lengths())
    pages = workload.operands()[-1].shape[0]
    table = torch.randperm(pages, generator=torch.Generator().manual_seed(0))
    tables = {"past_lengths": lengths - 1, "new_lengths": torch.ones_like(lengths)}
    tables["page_table"] = table.view(len(lengths), -1)
    return {name: tensor.to(device, torch.int32) for name, tensor in tables.items()}


def _without_pages(workload: Workload, q: Tensor, *news_and_pools: Tensor) -> list[Tensor]:
    """The queries, the keys and values of one sequence after another, and where those start."""
    tables = page_tables(workload, q.device)
    lengths = tables["past_lengths"] + 1

    def join(new: Tensor, pool: Tensor) -> Tensor:
        rows = pool[tables["page_table"]].transpose(2, 3).flatten(1, 2)
        rows[torch.arange(len(new)), lengths - 1] = new[:, :, 0]
        return rows[torch.arange(rows.shape[1], device=q.device) < lengths[:, None]]

    starts = functional.pad(torch.stack([tables["new_lengths"], lengths]), (1, 0)).cumsum(1).int()
    return [q, *map(join, news_and_pools[:2], news_and_pools[2:]), *starts]


def _unpaged_attention(name: str, longest: int, q: Tensor, *rest: Tensor) -> Tensor:
    if name == "cudnn":
        k, v = (rows.unflatten(0, (-1, longest)).transpose(1, 2) for rows in rest[:2])
        return _attention(SDPBackend.CUDNN_ATTENTION, False, q, k, v)
    ragged = torch.ops.aten._flash_attention_forward
    return ragged(q[:, :, 0], *rest, 1, longest, 0.0, False, False)[0][:, :, None]


def _eager(workload: Workload) -> Function:
    if workload.kind == "experts":
        top = workload.sizes["top"]
        return lambda *operands: _mixture(top, *operands)
    return _EAGER[workload.kind]


def peer_function(name: str, workload: Workload) -> Function:
    if workload.kind == "paged":
        return functools.partial(_unpaged_attention, name, workload.sizes["sk"])
    if name in ("cudnn", "flash"):
        backend = SDPBackend.CUDNN_ATTENTION if name == "cudnn" else SDPBackend.FLASH_ATTENTION
        return functools.partial(_attention, backend, workload.is_causal)
    if name == "cublaslt":
        return _cublaslt(workload)
    if name == "triton":
        from .triton_matmul import matmul

        return matmul
    if name == "compile":
        # Without a reset, rows of one kind would add up to dynamo's recompile limit.
        torch.compiler.reset()
        compiled: Function = torch.compile(_eager(workload), dynamic=False, fullgraph=True)
        return compiled
    return _eager(workload)


def peer_arguments(workload: Workload, operands: list[Tensor]) -> list[Tensor]:
    if workload.kind == "paged":
        return _without_pages(workload, *operands)
    transposed = workload.kind in PRODUCT_KINDS and workload.weights_are_kn
    return [
        tensor.T if transposed and operand.is_weight and tensor.ndim == 2 else tensor
        for operand, tensor in zip(workload.operands(), operands, strict=True)
    ]


def reference_attention(is_causal: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """A head at a time, which bounds the memory for scores."""
    group = q.shape[1] // k.shape[1]
    out = torch.empty_like(q)
    if is_causal:
        future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)
    for head in range(q.shape[1]):
        scores = (q[:, head] * q.shape[3] ** -0.5) @ k[:, head // group].mT
        if is_causal:
            scores.masked_fill_(future, -torch.inf)
        out[:, head] = scores.softmax(-1) @ v[:, head // group]
    return out


def reference(workload: Workload, arguments: list[Tensor]) -> Tensor:
    # Only float64 holds the sums of integers exactly.
    wide = [a.double() if workload.dtype == "i8" else a.float() for a in arguments]
    if workload.kind == "attention":
        return reference_attention(workload.is_causal, *wide)
    if workload.kind == "experts":
        return _reference_mixture(workload.sizes["top"], *wide)
    if workload.kind == "paged":
        q, lengths = wide[0], workload.lengths()
        k, v = ([rows.transpose(0, 1)[None] for rows in x.split(lengths)] for x in wide[1:3])
        sequences = zip(q.split(1), k, v, strict=True)
        return torch.cat([reference_attention(False, *sequence) for sequence in sequences])
    return _EAGER[workload.kind](*wide)
