"""Writes quantised models, with inputs and NumPy's float64 answers, for tools/dev/run_cases.py."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from ml_dtypes import (
    bfloat16,
    float4_e2m1fn,
    float8_e4m3fn,
    float8_e5m2,
    float8_e8m0fnu,
    int4,
    uint4,
)
from onnx import helper, numpy_helper

E4M3, E5M2, E2M1, E8M0 = float8_e4m3fn, float8_e5m2, float4_e2m1fn, float8_e8m0fnu
F16, BF16, F32 = np.float16, bfloat16, np.float32
LARGEST = {E4M3: 448, E5M2: 57344, E2M1: 6}
# The type of the codes and of their scales, and the size of a block.
MXFP8, MXFP4, NVFP4 = (E4M3, E8M0, 32), (E2M1, E8M0, 32), (E2M1, E4M3, 16)
M, N, K = 21, 72, 304


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Tensor:
    """A name in the graph, and what it holds in float64."""

    def __init__(self, name, values):
        self.name, self.values = name, np.asarray(values).astype(np.float64)


class Case:
    def __init__(self, name, dtype=F16):
        self.name, self.dtype = name, dtype
        self.random = np.random.default_rng(len(name))
        self.nodes, self.constants, self.inputs = [], [], {}

    def node(self, operator, inputs, values, **attributes):
        name = f"{operator}{len(self.nodes)}"
        names = [tensor.name if tensor else "" for tensor in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Tensor(name, values)

    def constant(self, values, dtype=None):
        array, name = np.asarray(values).astype(dtype or self.dtype), f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return Tensor(name, array)

    def input(self, values, dtype=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(values).astype(dtype or self.dtype)
        return Tensor(name, self.inputs[name])

    def activations(self, rows=M, depth=K):
        return self.input(self.random.standard_normal((rows, depth)))

    def codes(self, shape, code):
        if code in LARGEST:
            return self.random.uniform(-6, 6, shape)
        lowest, span = {int4: (-8, 16), uint4: (0, 16), np.int8: (-128, 256), np.uint8: (0, 256)}[
            code
        ]
        return lowest + self.random.integers(span, size=shape)

    def scales(self, shape):
        return 2 ** self.random.uniform(-6, -3, shape)

    def reshape(self, x, *shape):
        return self.node("Reshape", [x, self.constant(shape, np.int64)], x.values.reshape(shape))

    def multiply(self, a, b):
        return self.node("Mul", [a, b], a.values * b.values)

    def silu(self, x):
        return self.multiply(x, self.node("Sigmoid", [x], 1 / (1 + np.exp(-x.values))))

    def linear(self, x, weights):
        return self.node("Gemm", [x, weights], x.values @ weights.values.T, transB=1)

    @staticmethod
    def spread(parameter, like, axis, block):
        values = parameter.values
        if block:
            return values.repeat(block, axis).take(range(like.values.shape[axis]), axis)
        return values[:, None] if values.ndim and axis == 0 else values

    def dequantize(self, codes, scales, zeros=None, axis=1, block=0):
        values = codes.values - (self.spread(zeros, codes, axis, block) if zeros else 0)
        values *= self.spread(scales, codes, axis, block)
        attributes = {"axis": axis, "block_size": block, "output_dtype": onnx_type(self.dtype)}
        return self.node("DequantizeLinear", [codes, scales, zeros], values, **attributes)

    def quantize(self, x, scales, code, axis=1, block=0):
        exact = x.values / self.spread(scales, x, axis, block)
        values = exact.clip(-LARGEST[code], LARGEST[code]).astype(code)
        attributes = {"axis": axis, "block_size": block, "output_dtype": onnx_type(code)}
        return self.node("QuantizeLinear", [x, scales], values, **attributes)

    def stored(self, source, form, rows=N, depth=K):
        """Random codes and block scales, as constants or as inputs."""
        code, scale, block = form
        scales = source(self.scales((rows, -(-depth // block))), scale)
        if scale is E4M3:
            scales = self.dequantize(scales, self.constant(0.75))
        return self.dequantize(source(self.codes((rows, depth), code), code), scales, block=block)

    def in_blocks(self, x, form):
        """Rounds `x`, with each block's scale taken from its largest value."""
        code, scale, block = form
        blocks = self.reshape(x, len(x.values), -1, block)
        sizes = self.node("Abs", [blocks], abs(blocks.values))
        last = self.constant([-1], np.int64)
        peaks = self.node("ReduceMax", [sizes, last], sizes.values.max(-1), keepdims=0)
        if scale is E8M0:
            exact = self.multiply(peaks, self.constant(2.0 ** -np.floor(np.log2(LARGEST[code]))))
            powers = 2 ** np.ceil(np.log2(exact.values))
            scales = self.node("Cast", [exact], powers, to=onnx_type(E8M0))
        else:
            whole = self.constant(1 / 16)
            exact = self.multiply(peaks, self.constant(3 / 16))
            scales = self.dequantize(self.quantize(exact, whole, E4M3), whole)
        return self.dequantize(self.quantize(x, scales, code, block=block), scales, block=block)

    def write(self, *outputs, limit=None):
        """An output is a tensor, or a tensor and its type."""
        folder = Path(sys.argv[1]) / self.name
        pairs = [each if isinstance(each, tuple) else (each, self.dtype) for each in outputs]
        files = {f"inputs/{name}": array for name, array in self.inputs.items()}
        files |= {f"expected/{tensor.name}": tensor.values for tensor, _ in pairs}
        for name, array in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            is_plain = array.dtype.isbuiltin == 1
            carrier = {"int4": np.int8, "uint4": np.uint8}.get(array.dtype.name, F32)
            np.save(folder / f"{name}.npy", array if is_plain else array.astype(carrier))

        describe = helper.make_tensor_value_info
        inputs = [describe(name, onnx_type(x.dtype), x.shape) for name, x in self.inputs.items()]
        results = [describe(tensor.name, onnx_type(dtype), None) for tensor, dtype in pairs]
        graph = helper.make_graph(self.nodes, self.name, inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets), folder / "model.onnx")
        precision, usual = {F16: ("f16", 1e-3), BF16: ("bf16", 6e-3), F32: ("f32", 1e-5)}[
            self.dtype
        ]
        meta = {"dtype": precision, "limit": usual if limit is None else limit}
        (folder / "meta.json").write_text(json.dumps(meta))


def narrow_weights():
    for name, dtype, form in [
        ("int4", F16, (int4, F16, 32)),
        ("int8", BF16, (np.int8, BF16, 128)),
        ("e5m2", BF16, (E5M2, BF16, 64)),
        ("mxfp4", BF16, MXFP4),
        ("nvfp4", BF16, NVFP4),
        ("nvfp4-f32", F32, NVFP4),
    ]:
        case = Case(f"weights-{name}", dtype)
        case.write(case.linear(case.activations(), case.stored(case.constant, form)))

    case = Case("weights-uint8-by-channel")
    codes, zeros = (case.constant(case.codes(s, np.uint8), np.uint8) for s in [(K, N), N])
    x, w = case.activations(), case.dequantize(codes, case.constant(case.scales(N)), zeros)
    case.write(case.node("MatMul", [x, w], x.values @ w.values))

    case = Case("weights-gated-uint4")
    x, factors = case.activations(), []
    for _ in range(2):
        codes, zeros = (case.constant(case.codes((N, k), uint4), uint4) for k in (K, -(-K // 16)))
        scales = case.constant(case.scales(zeros.values.shape))
        factors.append(case.linear(x, case.dequantize(codes, scales, zeros, block=16)))
    case.write(case.multiply(case.silu(factors[0]), factors[1]))


def scales_beyond_f16():
    """Block scales that f16 cannot hold, which the activations or other scales make up for."""
    for name, (code, scale, block), inner, outer, size in [
        ("tiny-mx", MXFP8, 2.0**-22, None, 1000),
        ("tiny-mx-large-outer", MXFP4, 2.0**-60, 2.0**60, 1),
        ("huge-mx-small-outer", MXFP8, 2.0**60, 2.0**-60, 1),
        ("tiny-f32", (np.int8, F32, 32), 1e-6, None, 1000),
        ("huge-f32-small-outer", (int4, F32, 32), 1e9, 1e-9, 1),
        ("far-apart", (int4, F32, 32), np.logspace(-9, 3, 10), None, 0.1),
    ]:
        case = Case(f"range-{name}", F32)
        scales = case.constant(case.scales((N, -(-K // block))) * inner, scale)
        w = case.dequantize(case.constant(case.codes((N, K), code), code), scales, block=block)
        if outer:
            w = case.multiply(w, case.constant(np.full((N, 1), outer)))
        case.dtype = F16
        w = case.node("Cast", [w], w.values, to=onnx_type(F16))
        case.write(case.linear(case.input(case.random.standard_normal((M, K)) * size), w))


def matmul_nbits():
    def pack(codes, bits):
        padded = np.pad(codes, [(0, 0), (0, codes.shape[1] % 2)])
        return codes if bits == 8 else padded[:, ::2] | padded[:, 1::2] << 4

    for name, dtype, bits, depth, extras in [
        ("4", F16, 4, K, ""),
        ("4-zeros", F32, 4, K, "zeros bias"),
        ("8-zeros", F16, 8, K, "zeros"),
        ("4-odd-depth", F16, 4, 77, "zeros"),
        ("4-groups", F16, 4, 77, "zeros groups"),
    ]:
        case, block = Case(f"nbits-{name}", dtype), 64
        blocks = -(-depth // block)
        codes, zeros = (case.random.integers(1 << bits, size=(N, k * blocks)) for k in (block, 1))
        groups = np.arange(depth) // block
        x = case.activations(depth=depth)
        inputs = [x, case.constant(pack(codes, bits).reshape(N, blocks, -1), np.uint8)]
        inputs += [case.constant(case.scales(N * blocks)), None, None, None]
        if "zeros" in extras:
            inputs[3] = case.constant(pack(zeros, bits).ravel(), np.uint8)
        else:
            zeros[:] = 1 << bits - 1
        if "groups" in extras:
            groups = case.random.permutation(groups)
            inputs[4] = case.constant(groups, np.int32)
        if "bias" in extras:
            inputs[5] = case.constant(case.random.standard_normal(N))
        w = (codes[:, :depth] - zeros[:, groups]) * inputs[2].values.reshape(N, -1)[:, groups]
        y = x.values @ w.T + (inputs[5].values if inputs[5] else 0)
        attributes = {"K": depth, "N": N, "bits": bits, "block_size": block}
        case.write(case.node("MatMulNBits", inputs, y, domain="com.microsoft", **attributes))


def narrow_pairs():
    for name, form in [("mxfp8", MXFP8), ("mxfp4", MXFP4), ("nvfp4", NVFP4)]:
        for suffix, depth in [("", 1024), ("-ragged", 280)]:
            case = Case(f"pair-{name}{suffix}")
            x = case.stored(case.input, form, M, depth)
            case.write(case.linear(x, case.stored(case.constant, form, N, depth)))

    case = Case("pair-negative-scales")
    x, signed = case.stored(case.input, NVFP4), case.constant(case.codes((N, K // 16), E4M3), E4M3)
    w = case.dequantize(case.constant(case.codes((N, K), E2M1), E2M1), signed, block=16)
    case.write(case.linear(x, w))

    case = Case("pair-negative-activation-scales")
    signed = case.input(case.codes((M, 512 // 16), E4M3), E4M3)
    x = case.dequantize(case.input(case.codes((M, 512), E2M1), E2M1), signed, block=16)
    case.write(case.linear(x, case.stored(case.constant, NVFP4, N, 512)))

    case = Case("pair-e4m3-e5m2")
    x = case.input(case.codes((M, K), E4M3), E4M3)
    x = case.dequantize(x, case.input(case.scales(M)), axis=0)
    w = case.dequantize(case.constant(case.codes((N, K), E5M2), E5M2), case.constant(0.3))
    case.write(case.linear(x, w))

    case = Case("pair-from-wide-weights")
    scale, by_channel = case.constant(0.01), case.constant(case.scales(N))
    x = case.dequantize(case.quantize(case.activations(), scale, E4M3), scale)
    w = case.quantize(case.constant(case.random.standard_normal((N, K))), by_channel, E4M3, axis=0)
    case.write(case.linear(x, case.dequantize(w, by_channel, axis=0)))


def many_tiles():
    """Enough rows and columns for persistent blocks to loop, and NVFP4 scales of both signs."""
    for name, form in [("mxfp8", MXFP8), ("mxfp4", MXFP4)]:
        case = Case(f"tiles-{name}")
        x = case.stored(case.input, form, 300, 1024)
        case.write(case.linear(x, case.stored(case.constant, form, 200, 1024)))

    case = Case("tiles-nvfp4")
    signs = np.where(case.random.random((300, 96)) < 5e-4, -1, 1)
    scales = case.input(case.scales(signs.shape) * signs, E4M3)
    x = case.dequantize(case.input(case.codes((300, 1536), E2M1), E2M1), scales, block=16)
    case.write(case.linear(x, case.stored(case.constant, NVFP4, 200, 1536)))


def fusions():
    hidden = 512
    for name, form in [("mxfp8", MXFP8), ("mxfp4", MXFP4), ("nvfp4", NVFP4)]:
        case = Case(f"fused-swiglu-{name}")
        x = case.in_blocks(case.activations(depth=hidden), form)
        gate, up = (case.linear(x, case.stored(case.constant, form, hidden, hidden)) for _ in "gu")
        h = case.in_blocks(case.multiply(case.silu(gate), up), form)
        case.write(case.linear(h, case.stored(case.constant, form, N, hidden)), limit=5e-3)

    case = Case("plain-swiglu")
    x = case.activations(depth=hidden)
    gate, up, down = (case.constant(case.random.normal(0, 0.05, (hidden, hidden))) for _ in "gud")
    h = case.multiply(case.silu(case.linear(x, gate)), case.linear(x, up))
    case.write(case.linear(h, down))

    def head_norm(case, x, size):
        heads = case.reshape(x, M, -1, size)
        gain = case.constant(case.random.uniform(0.5, 2, size))
        values = heads.values / np.sqrt((heads.values**2).mean(-1, keepdims=True) + 1e-5)
        return case.node("RMSNormalization", [heads, gain], values * gain.values, epsilon=1e-5)

    def projection(case, form, width):
        x = case.stored(case.input, form, M, hidden)
        return case.linear(x, case.stored(case.constant, form, width, hidden))

    for name, norm_is_first in [("before", True), ("after", False)]:
        case = Case(f"fused-gate-norm-{name}")
        states = case.activations(depth=256)
        normed = head_norm(case, states, 128) if norm_is_first else None
        gate = case.silu(case.reshape(projection(case, NVFP4, 256), M, -1, 128))
        case.write(case.multiply(normed or head_norm(case, states, 128), gate))

    case = Case("fused-norm-of-heads")
    case.write(head_norm(case, projection(case, MXFP8, 320), 64))


def conversions():
    """Every code, the ties between them, and what lies outside."""
    case, outputs = Case("convert-floats", F32), []
    for code in (E4M3, E5M2, E2M1):
        every = np.arange(16 if code is E2M1 else 256, dtype=np.uint8).view(code)
        widened = case.node("Cast", [case.input(every, code)], every, to=onnx_type(F32))
        steps = np.unique(widened.values[np.isfinite(widened.values)])
        ties = F32((steps[1:] + steps[:-1]) / 2)
        hard = [
            ties,
            np.nextafter(ties, np.inf),
            np.nextafter(ties, -np.inf),
            [1e9, -np.inf, 1e-30],
        ]
        x = case.input(np.resize(np.concatenate([steps, *hard]), 1024))
        outputs += [widened, (case.quantize(x, case.constant(1), code), code)]
        if code is not E2M1:
            x = case.input(np.append(x.values, np.nan))
            exact = F32(x.values).astype(code)
            outputs.append((case.node("Cast", [x], exact, to=onnx_type(code), saturate=0), code))
    x = case.input([2.0**-127, 0.7, 1, 1.5, 3.1, 2.0**127])
    for mode, rounding in [("up", np.ceil), ("down", np.floor)]:
        powers = 2 ** rounding(np.log2(x.values))
        outputs.append((case.node("Cast", [x], powers, to=onnx_type(E8M0), round_mode=mode), E8M0))
    case.write(*outputs, limit=0)

    case, outputs = Case("convert-integers", F32), []
    x = case.input(np.arange(-140, 140).reshape(8, 35) * 0.75)
    for code, lowest, highest in [(int4, -8, 7), (uint4, 0, 15), (np.int8, -128, 127)]:
        scale, zero = case.constant(0.5), case.constant(3, code)
        values = (np.rint(x.values / 0.5) + 3).clip(lowest, highest)
        codes = case.node("QuantizeLinear", [x, scale, zero], values)
        outputs += [(case.node("Transpose", [codes], values.T), code)]
        outputs += [case.dequantize(codes, scale, zero)]
    case.write(*outputs, limit=0)

    case = Case("convert-embedding")
    table, ids = case.stored(case.constant, (int4, F16, 16), 9, 35), case.input([8, 0, 3], np.int64)
    case.write(case.node("Gather", [table, ids], table.values[[8, 0, 3]]))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        for group in (
            narrow_weights,
            scales_beyond_f16,
            matmul_nbits,
            narrow_pairs,
            many_tiles,
            fusions,
            conversions,
        ):
            group()
