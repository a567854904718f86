// Evaluates an op-kind's scalar body on a whole fragment. Epilogues, prologues and the rows
// schedule all go through it.
//
// Loads become gathers, each over only the axes on which it depends: a bias is loaded once a
// column. The arithmetic behind a store or a reduction becomes one `tile.map`.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/ScalarCode.h"

namespace warpsmith::schedules {

class FragmentEmitter {
public:
  FragmentEmitter(KernelBuilder &kernel, mlir::Block &body, Placement placement);

  const Placement &getPlacement() const { return placement; }

  /// An expression of the body, in terms of the element's place in the fragment.
  Dim place(const Dim &expression) const;

  /// Supplies an accumulator, or a load, reduction or scan that the schedule computed itself.
  void bind(mlir::Value value, mlir::Value frag) { frags[value] = frag; }

  /// Starts every load that needs no accumulator or reduction. Returns the registers they hold.
  int prefetch();

  /// Takes over the loads of `earlier` that would read the same elements here.
  void shareLoads(const FragmentEmitter &earlier);

  /// `value` at every element, rounded to `type`, and `outside` beyond the end of a row if given.
  mlir::Value evaluate(mlir::Value value, mlir::Type type, mlir::TypedAttr outside = {});

  /// What a row reduction or a row scan combines, with its identity beyond the end of a row.
  mlir::Value termsOf(mlir::Operation *op);

  /// The elements that `op` loads, in the tensor's own type.
  mlir::Value load(graph::LoadOp op);

  /// Does `op` straight from registers.
  void store(graph::StoreOp op);
  /// Does `op` with a value that was computed elsewhere.
  void store(graph::StoreOp op, mlir::Value frag);

  /// Whether the two store the halves of an aligned 32-bit word, as an interleaved rotation does.
  static bool shareWords(graph::StoreOp low, graph::StoreOp high);
  /// Does two such stores as one, from registers.
  void storeWords(graph::StoreOp low, graph::StoreOp high);

  bool variesAlongRow(graph::StoreOp op) const;
  /// The widest access that this placement allows `op`.
  int vectorFor(graph::StoreOp op) const;

private:
  struct Varies {
    bool byRow = false, byColumn = false;

    Varies operator|(Varies other) const {
      return {byRow || other.byRow, byColumn || other.byColumn};
    }
  };
  /// The scalars of the region being built, by the body's values.
  using Scalars = llvm::DenseMap<mlir::Value, mlir::Value>;

  graph::Address place(graph::Address address) const;
  /// From one row of the domain to the next, and perhaps along each.
  Varies byRowAnd(bool alongRow) const;
  Varies variation(mlir::Operation *op) const;
  Varies variation(mlir::Value value) const;
  tile::Layout layoutFor(Varies varies) const;

  /// The fragments from which `roots` are computed, by the body's values.
  llvm::SmallVector<mlir::Value> leavesOf(llvm::ArrayRef<mlir::Value> roots);
  Values fragsOf(llvm::ArrayRef<mlir::Value> leaves);
  mlir::Value emitReduce(graph::RowReduceOp op);
  mlir::Value evaluate(mlir::Value value, const tile::Layout &layout, mlir::Type type,
                       mlir::TypedAttr outside);
  Scalars compute(llvm::ArrayRef<mlir::Value> roots, llvm::ArrayRef<mlir::Value> leaves,
                  mlir::ValueRange elements);
  void emitCheck(graph::CheckOp op, mlir::Value value, mlir::Value holds);
  /// `condition`, narrowed to the elements that are in the domain and whose guards hold.
  mlir::Value confine(mlir::Value condition, llvm::ArrayRef<Dim> placedGuards, Varies varies);
  int vectorFor(const graph::Address &placed, const Memory &memory, Varies varies) const;
  Place locate(const graph::Address &placed, Varies varies, llvm::ArrayRef<mlir::Value> leaves,
               mlir::ValueRange elements);

  KernelBuilder &kernel;
  mlir::Block &body;
  Placement placement;
  ScalarCode code;
  llvm::DenseMap<mlir::Operation *, Varies> variations;
  /// A load's fragment has the tensor's own type, so that it stays packed until it is used.
  llvm::DenseMap<mlir::Value, mlir::Value> frags;
};

/// Makes `scatter` combine its elements with those in memory, if `op` does.
void combineAs(graph::StoreOp op, tile::ScatterOp scatter);

} // namespace warpsmith::schedules
