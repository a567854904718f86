// A new folder that is removed, with whatever it then holds, at the end of its scope.

#pragma once

#include <filesystem>

namespace warpsmith {

class ScratchFolder {
public:
  /// Under TMPDIR, and private to this user.
  ScratchFolder();
  /// At `path`, which should not exist yet. It too is private, until `replace`.
  explicit ScratchFolder(std::filesystem::path path);
  ScratchFolder(const ScratchFolder &) = delete;
  ~ScratchFolder();

  /// Unlike `createFolder`, this cannot bring back a folder that an interrupt has removed.
  void addFolder(const std::filesystem::path &name) const;

  /// Swaps this folder's contents with those of `destination`, which need not exist. What replaces
  /// a file or a folder takes its permissions. An interrupt finds the swap done or not begun.
  void replace(const std::filesystem::path &destination) const;

  /// Moves this folder's files into `destination`, over those of the same names and with their
  /// permissions. An interrupt finds all of them moved or none.
  void moveFilesInto(const std::filesystem::path &destination) const;

  /// For a process that must end at once. No folder is made or moved into place afterwards.
  static void removeAll();

  /// From now on, a signal that asks the process to end first removes every scratch folder.
  /// For programs only: a library must leave signals to its host.
  static void removeAllOnInterrupt();

  const std::filesystem::path path;

private:
  /// The permissions that a new folder would get here.
  std::filesystem::perms usualPermissions = std::filesystem::perms::owner_all;
};

} // namespace warpsmith
