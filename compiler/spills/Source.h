// Gathers the PTX modules behind the paths on a command line: files, folders, bundles and models.

#pragma once

#include "arch-tables/Target.h"
#include "compiler/ptxas/PtxModule.h"
#include "compiler/spills/Outline.h"
#include "runtime/Manifest.h"

#include <filesystem>
#include <functional>
#include <memory>

namespace warpsmith::spills {

/// One PTX module, and what its producer recorded about it.
struct Source {
  /// What messages call it.
  std::string label;
  /// The file, bundle or model that it came from, less any extension and target name. Sources with
  /// one origin and different targets are builds of the same code.
  std::filesystem::path origin;
  std::unique_ptr<ptxas::PtxModule> ptx;
  /// Its `.target`. Only the name, capability and suffix are set if the table lacks it.
  Target writtenFor;
  std::optional<int64_t> threads, dynamicShared;
  /// For Warpsmith's own kernels: their bundle or model, the manifest's record, and the ptxas
  /// behind its figures.
  std::filesystem::path bundle;
  std::optional<runtime::Kernel> kernel;
  std::string ptxasVersion;
  /// What reports call each of `ptx->entries()`.
  std::vector<std::string> names;
};

/// The source for one kernel of a bundle or compiled model at `path`.
Source kernelSource(const std::filesystem::path &path, const runtime::Manifest &manifest,
                    const runtime::Kernel &kernel, std::string ptx);

using ModelCompiler = std::function<std::vector<Source>(const std::filesystem::path &model)>;

/// Folders are searched for .ptx files and bundles; a model counts only when it is named. Refuses
/// a path that holds none of these. `outlines`, if given, gets one for each bundle.
std::vector<Source> gatherSources(std::span<const std::string> paths,
                                  const ModelCompiler &compileModel,
                                  std::vector<Outline> *outlines);

/// The files behind `sources`, with all of each bundle's.
std::vector<std::filesystem::path> filesOf(std::span<const Source> sources);

bool isBundle(const std::filesystem::path &path);

} // namespace warpsmith::spills
