// One configuration of the kernel for a chain of two products.
//
// A block takes some rows. It makes the tensor between the products a *chunk* of columns at a time,
// in registers, and multiplies each chunk into a tile of the result. Either one chunk or one tile
// spans its whole row, so nothing is computed twice.

#pragma once

#include "passes/schedules/matmul/MatmulPlan.h"

namespace warpsmith::schedules {

struct ChainProblem : MatmulProblem {
  ChainProblem(const Problem &given, tile::CopyEngine engine);

  /// The right factor of the first product. `bs` has that of the second.
  Matrix firstB;
  int64_t firstDepth;
  int prologueInstructions = 0;
};

struct ChainPlan : Roles {
  const ChainProblem &problem;
  llvm::StringRef schedule;
  const MmaEngine &mma;
  int chunk, columns;
  /// Of the first product, and of the two rings.
  int depth = 0, firstStages = 0, secondStages = 2;

  /// Each warp has whole rows, as the left operand of the second product needs.
  static constexpr int rowsPerWarp = 16;
  int groupRows() const { return rowsPerWarp * groupWarps(); }
  int rows() const { return groups * groupRows(); }
  int steps() const { return llvm::divideCeil(problem.firstDepth, depth); }
  int chunks() const { return llvm::divideCeil(problem.k, chunk); }
  int tiles() const { return llvm::divideCeil(problem.n, columns); }
  tile::Layout chunkLayout() const { return mma.accumulatorLayout({groupRows(), chunk}, warps); }
  tile::Layout resultLayout() const { return mma.accumulatorLayout({groupRows(), columns}, warps); }

  Side a() const { return {problem.a, rows(), /*isLeft=*/true, /*isOfA=*/true, 1}; }
  Side firstB() const { return {problem.firstB, chunk, /*isLeft=*/false, /*isOfA=*/false, 1}; }
  Side secondB() const { return {problem.bs, columns, /*isLeft=*/false, /*isOfA=*/false, 1}; }
  tile::RingType firstRing() const;
  tile::RingType secondRing() const;

  std::string name() const;
  int spareRegisters() const;
  int stagingBytes() const;
  /// Takes as many stages as fit. False if the plan cannot be built.
  bool fit();
  /// The estimated seconds, for this M.
  double cost(int64_t m) const;
};

} // namespace warpsmith::schedules
