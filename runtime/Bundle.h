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

struct Bundle {
  /// Reads and validates the manifest.
  explicit Bundle(std::filesystem::path folder);

  /// Refuses code whose digest is not the manifest's.
  std::string readCode(const TargetPlan &plan, const Kernel &kernel, CodeKind kind) const;
  MappedWeights mapWeights() const;

  std::filesystem::path folder;
  Manifest manifest;
};

} // namespace warpsmith::runtime
