#include "support/WatchedFiles.h"

#include "support/Error.h"

#include <sys/stat.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>

namespace warpsmith {
namespace {

using State = std::array<int64_t, 5>;

/// Unlike the time of modification, that of the last change cannot be set back.
std::optional<State> getState(const std::filesystem::path &path) {
  struct stat status;
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  return State{int64_t(status.st_dev), int64_t(status.st_ino), status.st_size,
               status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

struct Watch {
  std::mutex mutex;
  std::map<std::filesystem::path, State> states;
  bool isStarted = false, isSettled = true;
};

Watch &watch() {
  static Watch only;
  return only;
}

} // namespace

void startWatchingFiles() { watch().isStarted = true; }

void watchFile(const std::filesystem::path &path) {
  std::lock_guard lock(watch().mutex);
  if (std::optional<State> state = getState(path); state && watch().isStarted) {
    watch().states.emplace(path, *state);
    watch().isSettled = false;
  }
}

std::vector<std::filesystem::path> watchedFiles() {
  std::lock_guard lock(watch().mutex);
  std::vector<std::filesystem::path> paths;
  for (const auto &[path, state] : watch().states)
    paths.push_back(path);
  return paths;
}

std::string describeChangedFile() {
  std::lock_guard lock(watch().mutex);
  for (const auto &[path, state] : watch().states)
    if (getState(path) != state)
      return fmt::format("'{}' changed while it was being read; try again once it is fully written",
                         path.string());
  return "";
}

void refuseChangedFiles() {
  std::string change = describeChangedFile();
  std::lock_guard lock(watch().mutex);
  watch().isSettled = true;
  if (!change.empty())
    throw Error(change);
}

bool areFilesSettled() {
  std::lock_guard lock(watch().mutex);
  return watch().isSettled;
}

} // namespace warpsmith
