// Block-scaled mma.sync: each row of A and column of B has a scale for every 16 or 32 along k.

#include "simulator/instructions/CodeTables.h"
#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"

#include <cstring>
#include <numeric>

namespace warpsmith::sim {
namespace {

constexpr int rows = 16, columns = 8, deepest = 64, lanesPerLine = 4;

const CodeTable &tableOfFactor(Decoder &d, Type type, int bits) {
  if (type != Type::E2M1 && (bits != 8 || (type != Type::E4M3 && type != Type::E5M2)))
    d.unknown();
  return tableOfCodes(type, bits);
}

/// The rows of A, or the columns of B.
struct Factor {
  CodeTable values;
  std::vector<Slot> words;
  Slot scales, byteId, threadId;
  int lines;
};

struct ScaledMma {
  Factor a, b;
  CodeTable scaleValues;
  int bits, blocks;
  std::vector<Slot> from, to;

  int depth() const { return 256 / bits; }

  /// Four lanes hold each line. The selector says which of them gives its scales; for A it names a
  /// pair, of which the first serves the upper eight rows.
  uint32_t scalesOf(Warp &warp, const Factor &factor, int line) const {
    int halves = factor.lines / 8;
    int byte = warp.uniform<uint32_t>(factor.byteId, allLanes, "byte-id") & 0xFFFF;
    int thread = warp.uniform<uint32_t>(factor.threadId, allLanes, "thread-id") & 0xFFFF;
    if (byte % blocks != 0 || byte + blocks > 4 || thread * halves >= lanesPerLine)
      undefined("the selectors {{{}, {}}} name no scales", byte, thread);
    int lane = line % 8 * lanesPerLine + thread * halves + line / 8;
    return warp.get<uint32_t>(factor.scales, lane) >> 8 * byte;
  }

  void readLine(Warp &warp, const Factor &factor, int line, double *scaled) const {
    int perWord = 32 / bits, halves = factor.lines / 8;
    uint32_t scales = scalesOf(warp, factor, line);
    for (int k = 0; k < depth(); ++k) {
      int word = k / perWord, block = k / (depth() / blocks);
      uint32_t held = warp.get<uint32_t>(factor.words[word / lanesPerLine * halves + line / 8],
                                         line % 8 * lanesPerLine + word % lanesPerLine);
      scaled[k] = double{factor.values[held >> k % perWord * bits & ((1 << bits) - 1)]} *
                  scaleValues[scales >> 8 * block & 0xFF];
    }
  }

  void operator()(Warp &warp) const {
    double left[rows][deepest], right[columns][deepest];
    for (int row = 0; row < rows; ++row)
      readLine(warp, a, row, left[row]);
    for (int column = 0; column < columns; ++column)
      readLine(warp, b, column, right[column]);

    Lanes<float> results[4];
    for (int i = 0; i < 4; ++i) {
      for (int lane = 0; lane < warpSize; ++lane) {
        const double *row = left[lane / lanesPerLine + 8 * (i / 2)];
        const double *column = right[2 * (lane % lanesPerLine) + i % 2];
        results[i][lane] =
            std::inner_product(row, row + depth(), column, double{warp.get<float>(from[i], lane)});
      }
    }
    for (int i = 0; i < 4; ++i)
      std::memcpy(warp.row(to[i]), &results[i], sizeof results[i]);
  }
};

} // namespace

void decodeScaledMma(Decoder &d) {
  enum Kind { Mxf8f6f4, Mxf4, Mxf4nvf4 };
  d.require(Feature::BlockScaledMma);
  int kind = d.expectOneOf({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  int bits = kind == Mxf8f6f4 ? 8 : 4;
  d.expectOneOf({bits == 8 ? "m16n8k32" : "m16n8k64"});
  d.expectOneOf({"row"});
  d.expectOneOf({"col"});
  std::optional<int> vector = d.takeOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"});
  int blocks = vector ? 1 << *vector : 8 / bits;
  bool areExponents = d.expectOneOf({"ue4m3", "ue8m0"});
  bool isValid = kind == Mxf4nvf4 ? vector && (blocks == 4 || (blocks == 2 && areExponents))
                                  : blocks == 8 / bits && areExponents;
  Type resultType = d.takeType(), aType = d.takeType(), bType = d.takeType();
  if (!isValid || resultType != Type::F32 || d.takeType() != Type::F32)
    d.unknown();

  auto factor = [&](Type type, size_t codes, size_t scales, int lines) {
    std::span<const ptx::Operand> selectors = d.elements(scales + 1, 2);
    return Factor{tableOfFactor(d, type, bits),
                  d.sourceWords(codes, lines / 4),
                  d.source(d.elements(scales, 1)[0], Type::B32),
                  d.source(selectors[0], Type::U16),
                  d.source(selectors[1], Type::U16),
                  lines};
  };
  emitOnFullWarp(d, ScaledMma{factor(aType, 1, 4, rows), factor(bType, 2, 6, columns),
                              tableOfScales(areExponents), bits, blocks, d.sourceWords(3, 4),
                              d.destinationWords(0, 4)});
}

} // namespace warpsmith::sim
