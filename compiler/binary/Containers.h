// Finds the device code in a file: a cubin, a fatbin, an object, an archive, a shared library, an
// executable or a Python wheel.

#pragma once

#include "compiler/binary/Image.h"

#include <filesystem>
#include <vector>

namespace warpsmith::binary {

/// Builds of one source: a fatbin's members, or one cubin, or a piece of PTX text.
struct Unit {
  enum class Place {
    /// It is the whole file or member.
    File,
    /// In the section where nvcc puts the code that the runtime loads.
    Registered,
    /// What the device linker read. The code that the runtime loads was made from it.
    Leftover,
    /// In any other section.
    Data,
  };

  /// Its path within archives and wheels; empty if it lies in the file itself.
  std::filesystem::path member;
  Place place = Place::File;
  bool isFatbin = false;
  std::vector<Image> images;
};

/// Whether a file that starts with `head` is of a kind that `findUnits` reads.
bool isContainer(std::string_view head);
constexpr size_t headSize = 8;

/// Refuses a damaged file; the caller names it. `path` locates the members of a thin archive.
std::vector<Unit> findUnits(const Bytes &file, const std::filesystem::path &path);

Bytes mapFile(const std::filesystem::path &path);

} // namespace warpsmith::binary
