// tcgen05.mma, of dense shared factors into f32. The product is computed at once. A kernel cannot
// observe that, because its factors and its sums are held until a commit arrives.
//
// Its descriptors are run-time values, which ptxas cannot check, so every bit is checked here.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/SharedMatrix.h"

namespace warpsmith::sim {

namespace {

enum Kind : uint32_t { F16, Tf32, F8 };

constexpr uint32_t atomRows = 2 * coreRows;

uint32_t bitsAt(uint64_t descriptor, int first, int count) {
  return descriptor >> first & ((1u << count) - 1);
}

[[noreturn]] void badDescriptor(std::string_view of, uint64_t descriptor, std::string_view why) {
  fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the descriptor of {}, {:#x}, {}", of, descriptor, why);
}

[[noreturn]] void unsupported(std::string_view what) {
  fault(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not know tcgen05 products with {}", what);
}

/// What the instruction descriptor says.
struct Shape {
  Shape(uint32_t descriptor, Kind kind)
      : m(bitsAt(descriptor, 24, 5) * 16), n(bitsAt(descriptor, 17, 6) * 8),
        aIsMnMajor(bitsAt(descriptor, 15, 1)), bIsMnMajor(bitsAt(descriptor, 16, 1)),
        sign(bitsAt(descriptor, 13, 1) == bitsAt(descriptor, 14, 1) ? 1 : -1) {
    auto check = [&](bool holds, std::string_view why) {
      if (!holds)
        badDescriptor("the instruction", descriptor, why);
    };
    // Saturation is for integers, and the top two bits are for the weight-stationary form.
    constexpr uint32_t unused = 1 << 2 | 1 << 3 | 1 << 6 | 1 << 23 | 7u << 29;
    check(!(descriptor & unused), "sets a bit that a dense product of floats leaves clear");
    check(m == 64 || m == 128, "has an M that is neither 64 nor 128");
    check(n >= 8 && n <= 256, "has an N outside 8 to 256");

    uint32_t sums = bitsAt(descriptor, 4, 2);
    uint32_t a = bitsAt(descriptor, 7, 3), b = bitsAt(descriptor, 10, 3);
    check(sums == 1 || (sums == 0 && kind != Tf32), "has sums of a type that its kind lacks");
    auto isOfKind = [&](uint32_t code) {
      return kind == F16 ? code < 2 && a == b : kind == Tf32 ? code == 2 : code != 2 && code < 6;
    };
    check(isOfKind(a) && isOfKind(b), "has factors of types that its kind lacks");
    if (sums == 0)
      unsupported("sums in f16");
    if (kind == F8 && std::max(a, b) > 1)
      unsupported("factors of under 8 bits");
    if (kind != F16 && (aIsMnMajor || bIsMnMajor))
      unsupported("transposed factors of 8 or 32 bits");
    constexpr Type types[][3] = {
        {Type::F16, Type::BF16}, {{}, {}, Type::TF32}, {Type::E4M3, Type::E5M2}};
    aFormat = *MatrixFormat::of(types[kind][a]);
    bFormat = *MatrixFormat::of(types[kind][b]);
  }

  /// With 64 rows, each quarter of the lanes holds 16 of them.
  uint32_t laneOf(uint32_t row) const {
    return row / atomRows * (atomRows * TensorMemory::lanes / m) + row % atomRows;
  }

  uint32_t m, n;
  bool aIsMnMajor, bIsMnMajor;
  float sign;
  MatrixFormat aFormat, bFormat;
};

SharedMatrix matrixOf(std::string_view name, uint64_t descriptor, bool isMnMajor) {
  if (bitsAt(descriptor, 46, 3) != 1)
    badDescriptor(name, descriptor, "lacks the constant 1 in bits 46 to 48");
  if (bitsAt(descriptor, 14, 2) || bitsAt(descriptor, 30, 2) || bitsAt(descriptor, 53, 8))
    badDescriptor(name, descriptor, "sets a reserved bit");
  uint32_t mode = bitsAt(descriptor, 61, 3);
  if (mode == 1 || bitsAt(descriptor, 49, 4))
    unsupported("a base offset, an absolute leading address or a swizzle of 32-byte atoms");
  if (mode % 2)
    badDescriptor(name, descriptor, "names no swizzle");
  uint32_t span = std::array{16, 128, 64, 32}[mode / 2];
  if (bitsAt(descriptor, 3, 11) % (span / coreRowBytes))
    badDescriptor(name, descriptor, "starts inside the swizzle's pattern, but has no base offset");
  return {descriptor, span, isMnMajor};
}

struct Multiply {
  Kind kind;
  Address sums;
  Slot a, b, shape, adds;

  void operator()(Warp &warp, int lane) const {
    Shape form(warp.get<uint32_t>(shape, lane), kind);
    SharedMatrix left = matrixOf("A", warp.get<uint64_t>(a, lane), form.aIsMnMajor);
    SharedMatrix right = matrixOf("B", warp.get<uint64_t>(b, lane), form.bIsMnMajor);
    uint32_t address = sums.at(warp, lane), firstLane = address >> 16, column = address & 0xFFFF;
    if (firstLane != 0 && (form.m != 64 || firstLane != atomRows))
      fault(CUDA_ERROR_MISALIGNED_ADDRESS, "{} rows of sums cannot start at lane {}", form.m,
            firstLane);

    TensorMemory::Product held{{warp.index * warpSize + lane, address, form.m, form.n, kind}};
    std::vector<Product> atoms(form.m / atomRows, {.depth = form.aFormat.depth, .cores = 2});
    for (uint32_t index = 0; index < atoms.size(); ++index) {
      held.sums.push_back({firstLane + form.laneOf(index * atomRows), column, form.n});
      for (int k = 0; k < 2; ++k)
        for (int half = 0; half < 2; ++half)
          form.aFormat.widen(left.read(warp, 2 * index + half, k, held.factors), form.aIsMnMajor,
                             atoms[index].a[k][half]);
    }
    std::vector<std::array<WideCore, 2>> columns(form.n / coreRows);
    for (uint32_t index = 0; index < columns.size(); ++index)
      for (int k = 0; k < 2; ++k)
        form.bFormat.widen(right.read(warp, index, k, held.factors), !form.bIsMnMajor,
                           columns[index][k]);
    TensorMemory &memory = warp.block.tensorMemory;
    memory.beginProduct(warp.index, std::move(held), warp.line());

    bool isAdded = warp.get<bool>(adds, lane);
    for (uint32_t row = 0; row < form.m; row += atomRows) {
      Product &atom = atoms[row / atomRows];
      for (uint32_t index = 0; index < columns.size(); ++index) {
        std::ranges::copy(columns[index], atom.b);
        atom.accumulate(reinterpret_cast<float *>(
                            &memory.at(firstLane + form.laneOf(row), column + index * coreRows)),
                        TensorMemory::columns, isAdded, form.sign);
      }
    }
  }
};

} // namespace

void decodeTcgen05Mma(Decoder &d) {
  auto kind = static_cast<Kind>(d.expectOneOf({"kind::f16", "kind::tf32", "kind::f8f6f4"}));
  d.take("collector::a::discard");
  if (d.operandCount() != 5 || d.operand(1).kind == ptx::Operand::Kind::Address)
    d.malformed("the simulator knows only products of two descriptors, with no mask and no scale");
  d.emitPerLane(Multiply{kind, takeTensorAddress(d, 0), d.source(1, Type::B64),
                         d.source(2, Type::B64), d.source(3, Type::B32), d.source(4, Type::Pred)});
}

} // namespace warpsmith::sim
