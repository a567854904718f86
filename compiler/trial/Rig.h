// A trial's tensors on a device, where one candidate after another is checked and timed.

#pragma once

#include "compiler/bundle/BundleWriter.h"
#include "compiler/trial/Trial.h"
#include "dialects/tile/TileOps.h"
#include "runtime/Model.h"

#include <deque>

namespace warpsmith::trial {

/// A compiled candidate.
struct Entrant {
  tile::KernelOp launch;
  runtime::Kernel description;
  bundle::KernelCode code;
};

class Rig {
public:
  /// The trial must outlive it. Given `l2Bytes`, it rotates through enough copies of the tensors
  /// that a run finds in L2 only what it would find there in the model.
  Rig(const Trial &trial, std::shared_ptr<const runtime::Device> device, int64_t l2Bytes = 0);

  /// The kernel as a model of one operation, loaded the way a user's bundle is. It serves any rig
  /// of the same op.
  std::unique_ptr<runtime::Model> load(const Entrant &entrant) const;

  /// Runs it on results and a workspace that are full of NaN. Empty if it is within the budget.
  std::string whyWrong(const runtime::Model &model, double budget);

  /// Restores the operands after a kernel that may have written anywhere.
  void uploadOperands();

  /// Queues a run on one of the sets. `whyWrong` must have seen the model.
  void run(const runtime::Model &model, int set, CUstream stream) const;
  int setCount() const { return sets.size(); }

private:
  struct Tensors {
    std::vector<runtime::TensorRef> inputs, outputs;
  };

  graph::Array download(size_t result) const;
  bool overwritesOthers(size_t result) const;

  const Trial &trial;
  std::shared_ptr<const runtime::Device> device;
  /// The op alone in a function, whose arguments are its operands and then one for each symbol.
  mlir::OwningOpRef<mlir::func::FuncOp> alone;
  std::deque<graph::Extents> shapes;
  std::vector<Tensors> sets;
  std::optional<runtime::DeviceBuffer> memory;
  /// The bytes of each set's own tensors. They lie at the start of `memory`, set after set.
  int64_t bytesPerSet = 0;
  /// The last is large enough for every model. Timed loops may still refer to the others.
  std::deque<runtime::DeviceBuffer> workspaces;
  size_t workspaceBytes = 0;
};

} // namespace warpsmith::trial
