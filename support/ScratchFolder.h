// A new folder that is removed, with whatever it then holds, at the end of its scope.

#pragma once

#include <filesystem>

namespace warpsmith {

class ScratchFolder {
public:
  /// Under TMPDIR, and private to this user.
  ScratchFolder();
  /// At `path`, which should not exist yet.
  explicit ScratchFolder(std::filesystem::path path);
  ScratchFolder(const ScratchFolder &) = delete;
  ~ScratchFolder();

  const std::filesystem::path path;
};

} // namespace warpsmith
