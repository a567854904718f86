// Lets processes take turns at reading, editing and replacing the files of one folder.

#pragma once

#include <filesystem>

namespace warpsmith {

/// Waits until no other process holds the folder. It leaves no file behind, and ends with the
/// process however that ends.
class FolderLock {
public:
  explicit FolderLock(const std::filesystem::path &folder);
  FolderLock(const FolderLock &) = delete;
  ~FolderLock();

private:
  int descriptor;
};

} // namespace warpsmith
