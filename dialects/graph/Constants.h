// Reading and making the data of `graph.constant`. Bytes are row-major and little-endian, an i1
// takes a whole byte, narrower types are packed from the low bits up, and nothing is aligned.

#pragma once

#include "dialects/graph/GraphOps.h"

#include <memory>
#include <vector>

namespace warpsmith::graph {

/// The bits that one element takes in memory.
unsigned getStorageBits(mlir::Type elementType);

/// The bytes that `count` elements take in memory.
int64_t getStorageBytes(mlir::Type elementType, int64_t count);

/// False for a weight whose data was left out when the IR was printed.
bool hasData(ConstantOp op);

/// The data of a constant that has it, valid as long as the context.
llvm::ArrayRef<char> getBytes(ConstantOp op);

/// Element `index` of data whose elements take `width` bits. Inline, as it runs over whole weights.
inline uint64_t loadBits(llvm::ArrayRef<char> bytes, int64_t index, unsigned width) {
  int64_t start = index * width;
  uint64_t word = 0;
  for (int64_t byte = 0; byte * 8 < width; ++byte)
    word |= uint64_t{static_cast<uint8_t>(bytes[start / 8 + byte])} << (8 * byte);
  return word >> (start % 8) & llvm::maskTrailingOnes<uint64_t>(width);
}

/// A constant over memory that is not copied, unless it is tiny. The context holds `owner` for as
/// long as it needs the memory.
ConstantOp createConstant(mlir::OpBuilder &builder, mlir::Location loc, TensorType type,
                          llvm::ArrayRef<char> bytes, std::shared_ptr<const void> owner,
                          llvm::StringRef name = {});

/// A constant that takes over freshly computed data of any size.
ConstantOp createConstant(mlir::OpBuilder &builder, mlir::Location loc, TensorType type,
                          std::vector<char> bytes, llvm::StringRef name = {});

/// Flags that leave the weights' data out of printed IR.
mlir::OpPrintingFlags withoutWeights();

} // namespace warpsmith::graph
