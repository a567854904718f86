// Reads a bundle folder. What comes out has been checked against the manifest.

#pragma once

#include "runtime/Manifest.h"
#include "support/Files.h"

namespace warpsmith::runtime {

enum class CodeKind { Cubin, Ptx };

constexpr std::string_view manifestFile = "manifest.json", weightsFile = "weights.safetensors";

/// Where a kernel's code is, relative to the bundle.
std::filesystem::path codeFile(const TargetPlan &plan, const Kernel &kernel, CodeKind kind);

struct MappedWeights {
  MappedFile file;
  /// In the manifest's order.
  std::vector<std::span<const std::byte>> data;
};

/// One whole version of a bundle. It holds its files from the start, so a compile that replaces the
/// folder meanwhile changes nothing.
class Bundle {
public:
  /// Reads and validates the manifest. A file that is missing is refused only when it is asked for.
  explicit Bundle(std::filesystem::path folder);

  /// Refuses code whose digest is not the manifest's.
  std::string readCode(const TargetPlan &plan, const Kernel &kernel, CodeKind kind) const;
  /// Refuses weights whose checksums are not the manifest's. They are worked out while `meanwhile`
  /// runs.
  MappedWeights mapWeights(const std::function<void(const MappedWeights &)> &meanwhile = {}) const;

  /// Whether the folder now holds another version. For readers that open a bundle more than once.
  bool isReplaced() const { return root->isReplaced(); }
  /// Releases the files, after which only the manifest may be used.
  void close();

  std::filesystem::path folder;
  Manifest manifest;

private:
  bool open();

  std::optional<OpenFile> root, weights;
  /// Keyed by path within the bundle, like the errors of the files that could not be opened.
  std::map<std::string, MappedFile> code;
  std::map<std::string, std::string> failures;
};

} // namespace warpsmith::runtime
