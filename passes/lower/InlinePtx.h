// The single instructions for which LLVM 22 has no operation. No other code writes PTX text.

#pragma once

#include "passes/lower/ThreadValues.h"

namespace warpsmith::lower::ptx {

/// One wgmma. The upstream op cannot take its left operand from registers.
struct Wgmma {
  llvm::StringRef instruction;
  /// A descriptor, or four words.
  Values left;
  mlir::Value right;
  mlir::Type accumulatorType;
  int accumulatorCount = 0;
  /// Empty to start the sum at zero.
  Values accumulators;
  /// Only the 16-bit forms say whether their tiles are transposed.
  bool canTranspose = true, leftTransposed = false, rightTransposed = false;
};
Values emit(Builder &builder, const Wgmma &wgmma);

/// The same values, which LLVM can no longer move across the neighbouring side effects. A wgmma
/// fence or wait has no operands, so nothing else ties it to the registers that it guards.
Values pin(Builder &builder, mlir::ValueRange values);
/// The same for a pointer into shared or tensor memory.
mlir::Value pinAddress(Builder &builder, mlir::Value pointer);

/// `(word & kept) ^ flipped` as one instruction. With two constants, ptxas would make two.
mlir::Value maskAndFlip(Builder &builder, mlir::Value word, uint32_t kept, uint32_t flipped);

/// Global accesses of `count` words of `type` (i8, i16 or i32) under a predicate. LLVM would
/// branch around each one, and loads in different blocks are not in flight together.
Values loadIf(Builder &builder, mlir::Value condition, Displaced address, mlir::Type type,
              int count, bool isReadOnly);
void storeIf(Builder &builder, mlir::Value condition, Displaced address, mlir::ValueRange words);

/// A cp.async through L1, which writes zeros unless `condition` holds. Given a number of bytes to
/// read instead, as LLVM's intrinsic must be, ptxas adds several instructions.
void copyIf(Builder &builder, mlir::Value condition, mlir::Value shared, mlir::Value global,
            int bytes);

/// Gives what memory held, or `expected` if the condition is false. For 16 bits, LLVM would swap
/// the whole word, which can reach past a buffer's end.
mlir::Value compareAndSwapIf(Builder &builder, mlir::Value condition, mlir::Value address,
                             mlir::Value expected, mlir::Value wanted);

/// Fills a fault record with one store, if it is still empty. The host shares that memory.
void reportIf(Builder &builder, mlir::Value condition, mlir::Value record, mlir::Value check,
              mlir::Value value);

} // namespace warpsmith::lower::ptx
