// tcgen05.mma, of dense shared factors into f32. The product is computed at once. A kernel cannot
// observe that, because its factors and its sums are held until a commit arrives.
//
// Its descriptors are run-time values, which ptxas cannot check, so every bit is checked here.

#include "simulator/instructions/SharedMatrix.h"
#include "simulator/instructions/Tcgen05.h"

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

/// What the instruction descriptor says. `m` counts the rows of one block.
struct Shape {
  Shape(uint32_t descriptor, Kind kind, unsigned groupSize)
      : m(bitsAt(descriptor, 24, 5) * 16 / groupSize), n(bitsAt(descriptor, 17, 6) * 8),
        aIsMnMajor(bitsAt(descriptor, 15, 1)), bIsMnMajor(bitsAt(descriptor, 16, 1)),
        sign(bitsAt(descriptor, 13, 1) == bitsAt(descriptor, 14, 1) ? 1 : -1) {
    auto check = [&](bool holds, std::string_view why) {
      if (!holds)
        badDescriptor("the instruction", descriptor, why);
    };
    // Saturation is for integers, and the top two bits are for the weight-stationary form.
    constexpr uint32_t unused = 1 << 2 | 1 << 3 | 1 << 6 | 1 << 23 | 7u << 29;
    check(!(descriptor & unused), "sets a bit that a dense product of floats leaves clear");
    check(m == 64 || m == 128, "has an M that is neither 64 nor 128 for each block");
    check(n >= 8 && n <= 256, "has an N outside 8 to 256");
    check(n % (coreRows * groupSize) == 0, "has an N that a pair cannot halve");
    if (groupSize == 2 && m == 64)
      unsupported("128 rows in a pair");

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

  /// Where the sums of the `atom`th 16 rows start. With 64 rows, each quarter of the lanes has one.
  uint32_t laneOf(uint32_t atom) const { return atom * atomRows * TensorMemory::lanes / m; }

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

/// Each block of a pair has its own rows of A and of the sums, and half of B.
struct Multiply {
  Kind kind;
  unsigned groupSize;
  Address sums;
  Slot a, b, shape, adds;

  using Columns = std::vector<std::array<WideCore, 2>>;

  void operator()(Warp &warp, int lane) const {
    Shape form(warp.get<uint32_t>(shape, lane), kind, groupSize);
    SharedMatrix right = matrixOf("B", warp.get<uint64_t>(b, lane), form.bIsMnMajor);
    std::vector<Block *> group = groupOf(warp.block, groupSize);
    std::vector<std::vector<uint32_t>> chunks(groupSize);
    Columns columns(form.n / coreRows);
    for (uint32_t index = 0, each = columns.size() / groupSize; index < columns.size(); ++index)
      for (int k = 0; k < 2; ++k)
        form.bFormat.widen(right.read(group[index / each]->shared, warp.line(), index % each, k,
                                      chunks[index / each]),
                           !form.bIsMnMajor, columns[index][k]);
    for (unsigned index = 0; index < groupSize; ++index)
      multiplyIn(*group[index], warp, lane, form, columns, std::move(chunks[index]));
  }

  /// `chunks` are those of B that lie in `block`.
  void multiplyIn(Block &block, Warp &warp, int lane, const Shape &form, const Columns &columns,
                  std::vector<uint32_t> chunks) const {
    SharedMatrix left = matrixOf("A", warp.get<uint64_t>(a, lane), form.aIsMnMajor);
    uint32_t address = sums.at(warp, lane), firstLane = address >> 16, column = address & 0xFFFF;
    if (firstLane != 0 && (form.m != 64 || firstLane != atomRows))
      fault(CUDA_ERROR_MISALIGNED_ADDRESS, "{} rows of sums cannot start at lane {}", form.m,
            firstLane);

    std::vector<TensorMemory::Strip> strips;
    std::vector<Product> atoms(form.m / atomRows, {.depth = form.aFormat.depth, .cores = 2});
    for (uint32_t index = 0; index < atoms.size(); ++index) {
      strips.push_back({firstLane + form.laneOf(index), column, form.n});
      for (int k = 0; k < 2; ++k)
        for (int half = 0; half < 2; ++half)
          form.aFormat.widen(left.read(block.shared, warp.line(), 2 * index + half, k, chunks),
                             form.aIsMnMajor, atoms[index].a[k][half]);
    }
    TensorMemory::Pipeline pipeline{threadInPair(warp, lane), address, form.m, form.n, kind};
    block.tensorMemory.beginProduct(warp.block.tensorMemory, warp.index,
                                    {pipeline, strips, std::move(chunks)}, warp.line());

    for (uint32_t row = 0; row < atoms.size(); ++row) {
      auto *to = reinterpret_cast<float *>(&block.tensorMemory.at(strips[row].lane, column));
      for (uint32_t index = 0; index < columns.size(); ++index) {
        std::ranges::copy(columns[index], atoms[row].b);
        atoms[row].accumulate(to + index * coreRows, TensorMemory::columns,
                              warp.get<bool>(adds, lane), form.sign);
      }
    }
  }
};

} // namespace

void decodeTcgen05Mma(Decoder &d, unsigned groupSize) {
  auto kind = static_cast<Kind>(d.expectOneOf({"kind::f16", "kind::tf32", "kind::f8f6f4"}));
  d.take("collector::a::discard");
  if (d.operandCount() != 5 || d.operand(1).kind == ptx::Operand::Kind::Address)
    d.malformed("the simulator knows only products of two descriptors, with no mask and no scale");
  d.emitPerLane(Multiply{kind, groupSize, takeTensorAddress(d, 0), d.source(1, Type::B64),
                         d.source(2, Type::B64), d.source(3, Type::B32), d.source(4, Type::Pred)});
}

} // namespace warpsmith::sim
