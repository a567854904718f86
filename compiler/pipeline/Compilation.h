// A compile from end to end: a model file in, and a bundle's contents or one stage's text out.
// Every failure is an `Error` that holds the diagnostics.

#pragma once

#include "arch-tables/Card.h"
#include "compiler/bundle/BundleWriter.h"

#include <functional>
#include <memory>

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace warpsmith {

class Session;

struct CompileOptions {
  std::vector<const Target *> targets;
  /// Null for each target's default card.
  const Card *card = nullptr;
  /// As on the command line: `--dim`, `--force`, `--candidate`, `--keep`, `--precision`,
  /// `--quantize` and `--tuning`.
  std::vector<std::string> dims, forces, candidates, keeps;
  std::string precision, quantize, tuning;
  /// Empty to search for it.
  std::filesystem::path ptxas;
  /// If false, every intermediate is still in the workspace after a run, and all tensors are dense.
  bool reuseWorkspace = true;
  /// Key/value caches have a fixed capacity, and their length is an input.
  bool deviceLength = false;
  /// As on the command line: `--paged`, `--pack` and `--sample`. Each is off if it is 0 or empty.
  int64_t pageSize = 0;
  std::string paddingMask, sampling;

  /// Gets each warning and note, as a line for the user.
  std::function<void(const std::string &)> notify;
  /// Called as kernels are finished, by one thread at a time.
  std::function<void(size_t done, size_t total)> progress;
};

enum class Stage { Graph, Fused, Tile, Nvvm, Llvm, Ptx };

class Compilation {
public:
  /// Imports and simplifies the model.
  Compilation(const std::filesystem::path &model, CompileOptions options);
  ~Compilation();

  /// The model as it was read, before any pass.
  mlir::ModuleOp imported();
  /// The model with what `--quantize` changed in its meaning; null without that.
  mlir::ModuleOp quantized();
  /// The model as op-kinds with planned memory. Each is one operation of the manifest, in order.
  mlir::ModuleOp fused();

  Session &session();

  std::string print(Stage stage);
  /// The weights refer to memory that lives as long as this compilation.
  bundle::BundleContents build();

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace warpsmith
