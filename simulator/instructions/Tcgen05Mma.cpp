// tcgen05.mma, of dense factors into f32. The product is computed at once. A kernel cannot observe
// that, because its factors, its scales and its sums are held until a commit arrives.

#include "simulator/decode/Lanewise.h"
#include "simulator/instructions/CodeTables.h"
#include "simulator/instructions/Tcgen05.h"
#include "simulator/instructions/Tcgen05Descriptors.h"

namespace warpsmith::sim {

namespace {

constexpr uint32_t atomRows = 2 * coreRows, rowWords = 2 * coreRowBytes / sizeof(uint32_t);

/// A factor, as the two core matrices of each eight rows.
using Cores = std::vector<std::array<Core, 2>>;

void readShared(const SharedMatrix &matrix, uint32_t rows, Block &block, unsigned line,
                Cores &cores, std::vector<uint32_t> &held) {
  for (uint32_t index = 0; index < rows / coreRows; ++index)
    cores.push_back({matrix.read(block.shared, line, index, 0, held),
                     matrix.read(block.shared, line, index, 1, held)});
}

/// Each row has a lane, and lies along its words.
Cores readTensorMemory(TensorMemory &memory, uint32_t column) {
  Cores cores(TensorMemory::lanes / coreRows);
  for (uint32_t row = 0; row < TensorMemory::lanes; ++row)
    for (uint32_t k = 0; k < 2; ++k)
      std::memcpy(&cores[row / coreRows][k][row % coreRows],
                  &memory.at(row, column + k * rowWords / 2), coreRowBytes);
  return cores;
}

/// The word of scales of a row of A or a column of B. Each quarter of the lanes has a copy.
uint32_t scalesOf(TensorMemory &memory, uint32_t column, uint32_t row) {
  uint32_t word = memory.at(row % warpSize, column + row / warpSize);
  for (uint32_t lane = row % warpSize; lane < TensorMemory::lanes; lane += warpSize)
    if (memory.at(lane, column + row / warpSize) != word)
      undefined("the scales in column {} of tensor memory differ between lanes {} and {}",
                column + row / warpSize, row % warpSize, lane);
  return word;
}

/// `to[n] += factor * from[n]`.
WARPSMITH_SIM_WIDE_VECTORS void addScaled(double *to, const double *from, double factor,
                                          uint32_t count) {
  for (uint32_t index = 0; index < count; ++index)
    to[index] += factor * from[index];
}

/// Each block of a pair has its own rows of A and of the sums, half of B, and all of B's scales.
struct Multiply {
  ProductKind kind;
  unsigned groupSize;
  /// The scales in a row of one instruction, or 0.
  uint32_t blocks;
  Address sums;
  /// A is at this address in tensor memory, or else has the descriptor `a`.
  std::optional<Address> aAddress;
  Slot a, b, shape, adds;
  Address aScales, bScales;
  std::vector<Slot> disabledLanes;

  void operator()(Warp &warp, int lane) const {
    ProductForm form(warp.get<uint32_t>(shape, lane), kind, groupSize, blocks);
    if (std::ranges::any_of(disabledLanes,
                            [&](Slot word) { return warp.get<uint32_t>(word, lane); }))
      unsupportedProduct("disabled lanes");
    SharedMatrix right = matrixOf("B", warp.get<uint64_t>(b, lane), form.bIsMnMajor);
    std::vector<Block *> group = groupOf(warp.block, groupSize);
    std::vector<std::vector<uint32_t>> chunks(groupSize);
    Cores columns;
    for (unsigned index = 0; index < groupSize; ++index)
      readShared(right, form.n / groupSize, *group[index], warp.line(), columns, chunks[index]);
    for (unsigned index = 0; index < groupSize; ++index)
      multiplyIn(*group[index], warp, lane, form, columns, std::move(chunks[index]));
  }

  /// CuTe leaves the first byte, which the descriptor has too, in the top bits of the address.
  static uint32_t scalesAt(const Address &scales, Warp &warp, int lane, uint32_t firstByte) {
    uint32_t address = scales.at(warp, lane);
    return address >> 30 == firstByte ? address & ~(3u << 30) : address;
  }

  /// `chunks` are those of B that lie in `block`.
  void multiplyIn(Block &block, Warp &warp, int lane, const ProductForm &form, const Cores &columns,
                  std::vector<uint32_t> chunks) const {
    TensorMemory &memory = block.tensorMemory;
    uint32_t address = sums.at(warp, lane), firstLane = address >> 16, column = address & 0xFFFF;
    if (firstLane != 0 && (form.m != 64 || firstLane != atomRows))
      fault(CUDA_ERROR_MISALIGNED_ADDRESS, "{} rows of sums cannot start at lane {}", form.m,
            firstLane);
    TensorMemory::Product product{
        {threadInPair(warp, lane), address, form.m, form.n, static_cast<uint32_t>(kind)}};
    product.factors = std::move(chunks);
    // With 64 rows, each quarter of the lanes has 16.
    for (uint32_t row = 0; row < form.m; row += atomRows)
      product.sums.push_back({firstLane + row * TensorMemory::lanes / form.m, column, form.n});
    auto hold = [&](uint32_t at, uint32_t width, const char *what) {
      std::ranges::copy(allLanesOf(at, width, what), std::back_inserter(product.operands));
      return at;
    };

    Cores rows;
    if (!aAddress)
      readShared(matrixOf("A", warp.get<uint64_t>(a, lane), form.aIsMnMajor), form.m, block,
                 warp.line(), rows, product.factors);
    else if (form.aIsMnMajor || form.m != TensorMemory::lanes)
      unsupportedProduct("an A in tensor memory that is transposed or has 64 rows");
    else
      hold(aAddress->at(warp, lane), rowWords, "A");
    uint32_t ofA = 0, ofB = 0;
    if (blocks) {
      ofA = hold(scalesAt(aScales, warp, lane, form.aFirstScale), form.m / warpSize, "scales");
      ofB = hold(scalesAt(bScales, warp, lane, form.bFirstScale), (form.n - 1) / warpSize + 1,
                 "scales");
    }
    std::vector<TensorMemory::Strip> strips = product.sums;
    memory.beginProduct(warp.block.tensorMemory, warp.index, std::move(product), warp.line());
    if (aAddress)
      rows = readTensorMemory(memory, aAddress->at(warp, lane));

    bool isAdded = warp.get<bool>(adds, lane);
    if (!blocks)
      return accumulate(memory, strips, form, rows, columns, isAdded);
    accumulateScaled(memory, column, form,
                     scaled(memory, rows, form.aType, ofA, form.aFirstScale, form),
                     scaled(memory, columns, form.bType, ofB, form.bFirstScale, form), isAdded);
  }

  static void accumulate(TensorMemory &memory, std::span<const TensorMemory::Strip> strips,
                         const ProductForm &form, const Cores &rows, const Cores &columns,
                         bool isAdded) {
    MatrixFormat left = *MatrixFormat::of(form.aType), right = *MatrixFormat::of(form.bType);
    std::vector<std::array<WideCore, 2>> wide(columns.size());
    for (size_t index = 0; index < columns.size(); ++index)
      for (int k = 0; k < 2; ++k)
        right.widen(columns[index][k], !form.bIsMnMajor, wide[index][k]);
    for (size_t row = 0; row < strips.size(); ++row) {
      Product atom{.depth = left.depth, .cores = 2};
      for (int k = 0; k < 2; ++k)
        for (int half = 0; half < 2; ++half)
          left.widen(rows[2 * row + half][k], form.aIsMnMajor, atom.a[k][half]);
      auto *to = reinterpret_cast<float *>(&memory.at(strips[row].lane, strips[row].column));
      for (size_t index = 0; index < wide.size(); ++index) {
        std::ranges::copy(wide[index], atom.b);
        atom.accumulate(to + index * coreRows, TensorMemory::columns, isAdded, form.sign);
      }
    }
  }

  /// A factor's codes times their scales, as [k][row]. A float would not hold every such value.
  std::vector<double> scaled(TensorMemory &memory, const Cores &cores, Type type, uint32_t column,
                             uint32_t firstByte, const ProductForm &form) const {
    uint32_t bits = type == Type::E2M1 ? 4 : 8, depth = 2 * coreRowBytes * 8 / bits;
    uint32_t count = cores.size() * coreRows;
    const CodeTable &codes = tableOfCodes(type, bits);
    const CodeTable &scales = tableOfScales(form.scalesAreExponents);
    std::vector<double> values(depth * count);
    for (uint32_t row = 0; row < count; ++row) {
      uint32_t word = scalesOf(memory, column, row) >> 8 * firstByte;
      if (!form.scalesAreExponents && word & 0x80808080)
        undefined("a UE4M3 scale has no sign, but the word {:#x} has one", word);
      for (uint32_t k = 0; k < depth; ++k) {
        uint32_t byte = k * bits / 8;
        auto held = std::to_integer<uint32_t>(
            cores[row / coreRows][byte / coreRowBytes][row % coreRows][byte % coreRowBytes]);
        values[k * count + row] = double{codes[held >> k * bits % 8 & ((1 << bits) - 1)]} *
                                  scales[word >> 8 * (k * blocks / depth) & 0xFF];
      }
    }
    return values;
  }

  static void accumulateScaled(TensorMemory &memory, uint32_t column, const ProductForm &form,
                               const std::vector<double> &left, const std::vector<double> &right,
                               bool isAdded) {
    std::vector<double> line(form.n);
    for (uint32_t row = 0; row < form.m; ++row) {
      auto *to = reinterpret_cast<float *>(&memory.at(row, column));
      for (uint32_t index = 0; index < form.n; ++index)
        line[index] = isAdded ? to[index] : 0;
      for (uint32_t k = 0; k < left.size() / form.m; ++k)
        addScaled(line.data(), &right[k * form.n], form.sign * left[k * form.m + row], form.n);
      std::ranges::copy(line, to);
    }
  }
};

/// How many scales a row has in one instruction of a block-scaled kind.
uint32_t takeBlocks(Decoder &d, ProductKind kind) {
  d.expectOneOf({"block_scale"});
  uint32_t inBlocksOf32 = kind == ProductKind::MxF8 ? 1 : 2;
  std::optional<int> size =
      d.takeOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16", "block32"});
  uint32_t blocks = size ? std::array{1u, 2u, 4u, 4u, inBlocksOf32}[*size] : inBlocksOf32;
  if (kind == ProductKind::NvF4 ? !size || blocks == 1 : blocks != inBlocksOf32)
    d.unknown();
  return blocks;
}

} // namespace

void decodeTcgen05Mma(Decoder &d, unsigned groupSize) {
  auto kind =
      static_cast<ProductKind>(d.expectOneOf({"kind::f16", "kind::tf32", "kind::f8f6f4",
                                              "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  d.take("collector::a::discard");
  Multiply multiply{.kind = kind,
                    .groupSize = groupSize,
                    .blocks = kind >= ProductKind::MxF8 ? takeBlocks(d, kind) : 0,
                    .sums = takeTensorAddress(d, 0),
                    .b = d.source(2, Type::B64),
                    .shape = d.source(3, Type::B32)};
  if (d.operand(1).kind == ptx::Operand::Kind::Address)
    multiply.aAddress = takeTensorAddress(d, 1);
  else
    multiply.a = d.source(1, Type::B64);

  size_t next = 4;
  if (multiply.blocks) {
    multiply.aScales = takeTensorAddress(d, next++);
    multiply.bScales = takeTensorAddress(d, next++);
  } else if (d.elements(next).size() > 1) {
    multiply.disabledLanes = d.sourceWords(next++, 4 * groupSize);
  }
  multiply.adds = d.source(next++, Type::Pred);
  if (d.operandCount() != next)
    d.malformed("the simulator knows no product that scales its sums");
  d.emitPerLane(std::move(multiply));
}

} // namespace warpsmith::sim
