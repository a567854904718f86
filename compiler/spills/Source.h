// One build of some kernels for one target: a cubin, a PTX module, or both.

#pragma once

#include "arch-tables/Target.h"
#include "compiler/binary/Image.h"
#include "compiler/ptxas/PtxModule.h"
#include "runtime/Manifest.h"
#include "support/Error.h"
#include "support/TextTable.h"

#include <filesystem>
#include <functional>
#include <memory>

namespace warpsmith::spills {

struct Source {
  bool hasPtx() const { return ptx || packedPtx; }
  std::string ptxText() const;
  /// Sets `ptx` and `writtenFor`. Refuses text that is not PTX.
  void setPtx(std::string text);

  /// What messages call it.
  std::string label;
  /// The files that it was read from.
  std::vector<std::filesystem::path> files;
  /// The file, bundle or model that it came from, less any extension and target name. Names that
  /// collide are told apart by it.
  std::filesystem::path origin;
  /// Sources with one unit are builds of the same code for different targets.
  size_t unit = 0;
  /// It came out of a build, which may hold the same kernel many times over. Loose PTX and
  /// Warpsmith's own kernels are taken one by one.
  bool isFromBuild = false;
  /// It was device-linked into another source, and serves only to find ptxas's warnings.
  bool isLeftover = false;
  const Target *writtenFor = nullptr;

  std::optional<binary::Image> cubin;
  /// A fatbin's PTX is unpacked into `ptx` only if it is needed.
  std::optional<binary::Image> packedPtx;
  std::unique_ptr<ptxas::PtxModule> ptx;
  /// How many lines of its file come before the module.
  size_t linesBefore = 0;
  /// What the build gave ptxas.
  std::string ptxasFlags;
  std::optional<int64_t> threads, dynamicShared;

  /// For Triton's kernels: what is added to the name, and what orders those that still collide.
  std::string configuration, specialisation;

  /// For Warpsmith's own kernels: their bundle or model, the manifest's record, the ptxas that
  /// built them, and the model's nodes that they compute.
  std::filesystem::path bundle;
  std::optional<runtime::Kernel> kernel;
  std::string ptxasVersion;
  std::vector<std::string> nodes;
};

/// The table's target of that name. Code is also built for cards that the table lacks: those get a
/// target with only a name, a capability and a suffix. A refusal names the code `label`.
const Target &targetNamed(std::string_view name, std::string_view label);

/// gemm.sm_80.ptx, gemm_sm80.cubin and sm_80/gemm.so.1 all give `gemm`.
std::filesystem::path originOf(const std::filesystem::path &path, const Target &target);

/// Runs `read`, and names the source in its refusal.
template <typename Read>
auto reading(const Source &source, Read read) try {
  return read();
} catch (const Error &cause) {
  refuse("cannot read the code for {} in '{}': {}", source.writtenFor->name, source.label,
         printable(cause.what()));
}

struct OwnCode {
  std::string ptx, cubin;
};

/// The sources of a bundle or a compiled model. `code` gets the indices of a target and a kernel.
std::vector<Source> ownSources(const std::filesystem::path &path, const runtime::Manifest &manifest,
                               const std::function<OwnCode(size_t, size_t)> &code);

} // namespace warpsmith::spills
