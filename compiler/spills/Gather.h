// Gathers the code behind the paths on a command line: files, folders, bundles and models.

#pragma once

#include "compiler/spills/Outline.h"
#include "compiler/spills/Source.h"

namespace warpsmith::spills {

struct GatherOptions {
  std::function<std::vector<Source>(const std::filesystem::path &model)> compileModel;
  /// If set, it gets an outline of each bundle.
  std::vector<Outline> *outlines = nullptr;
  /// Also takes the machine code that a file carries as data, beside the code that nvcc put there.
  bool readsAllSections = false;
};

struct Gathered {
  std::vector<Source> sources;
  /// What was passed over.
  std::vector<std::string> notes;
};

/// Folders are searched for binaries, .ptx files and bundles; a model counts only when it is named.
/// Refuses a path that holds no device code.
Gathered gatherSources(std::span<const std::string> paths, const GatherOptions &options);

/// The files behind `sources`, with all of each bundle's.
std::vector<std::filesystem::path> filesOf(std::span<const Source> sources);

bool isBundle(const std::filesystem::path &path);

} // namespace warpsmith::spills
