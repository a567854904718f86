#include "support/ScratchFolder.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Interrupts.h"
#include "support/Text.h"

#include <fcntl.h>
#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

namespace warpsmith {

namespace fs = std::filesystem;

// Guarded by `deferInterrupts`, so after an interrupt no half-removed folder is moved into place,
// and no new one is made.
static auto &liveFolders = *new std::set<fs::path>;

static fs::path createTemporaryFolder() {
  std::string parent = environmentValue("TMPDIR");
  if (parent.empty())
    parent = "/tmp";
  std::string name = fs::absolute(parent) / "warpsmith-XXXXXX";
  auto lock = deferInterrupts();
  if (!mkdtemp(name.data()))
    refuse("cannot create a temporary folder in {} (set TMPDIR to change it): {}", parent,
           std::strerror(errno));
  liveFolders.insert(name);
  return name;
}

/// Other threads, or a child process, may add and remove files meanwhile.
static void removeWhileInUse(const fs::path &folder) {
  constexpr int attempts = 1000;
  std::error_code ignored;
  for (int attempt = 0; attempt < attempts && fs::exists(folder, ignored); ++attempt)
    fs::remove_all(folder, ignored);
}

/// Makes the folder writable before removing it, since a swap may leave read-only folders here.
static void removeProtected(const fs::path &folder) {
  std::error_code ignored;
  fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add, ignored);
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, ignored))
    if (!entry.is_symlink(ignored) && entry.is_directory(ignored))
      removeProtected(entry);
  fs::remove_all(folder, ignored);
}

ScratchFolder::ScratchFolder() : path(createTemporaryFolder()) {}

ScratchFolder::ScratchFolder(fs::path where) : path(std::move(where)) {
  auto lock = deferInterrupts();
  createFolder(path);
  liveFolders.insert(path);
  std::error_code ignored;
  usualPermissions = fs::status(path, ignored).permissions();
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  ignored);
}

ScratchFolder::~ScratchFolder() {
  std::error_code error;
  if (fs::remove_all(path, error); error)
    removeProtected(path);
  auto lock = deferInterrupts();
  liveFolders.erase(path);
}

void ScratchFolder::addFolder(const fs::path &name) const {
  auto lock = deferInterrupts();
  createFolder(path / name);
}

void ScratchFolder::replace(const fs::path &destination) const {
  auto lock = deferInterrupts();
  std::error_code error, ignored;
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(path))
    copyPermissions(destination / entry.path().lexically_relative(path), entry);
  fs::permissions(path, usualPermissions, ignored);
  copyPermissions(destination, path);
  if (::renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, destination.c_str(), RENAME_EXCHANGE) == 0)
    return;
  // There is nothing to exchange with, or the file system cannot do it in one step.
  fs::path aside = temporarySibling(destination);
  fs::rename(destination, aside, ignored);
  fs::rename(path, destination, error);
  fs::rename(aside, error ? destination : path, ignored);
  if (error)
    refuse("cannot move it into place: {}", error.message());
}

void ScratchFolder::moveFilesInto(const fs::path &destination) const {
  auto lock = deferInterrupts();
  std::vector<fs::path> files{fs::directory_iterator(path), fs::directory_iterator()};
  for (const fs::path &file : files)
    if (fs::is_directory(destination / file.filename()))
      refuse("'{}' is a folder", (destination / file.filename()).string());
  for (const fs::path &file : files) {
    copyPermissions(destination / file.filename(), file);
    fs::rename(file, destination / file.filename());
  }
}

void ScratchFolder::removeAll() {
  deferInterruptsForGood();
  for (const fs::path &folder : liveFolders)
    removeWhileInUse(folder);
}

void ScratchFolder::removeAllOnInterrupt() {
  // The handler only wakes a thread, since few calls are async-signal-safe.
  static sem_t interrupted;
  static std::atomic<int> received;
  sem_init(&interrupted, 0, 0);
  std::thread([] {
    TEMP_FAILURE_RETRY(sem_wait(&interrupted));
    removeAll();
    std::signal(received, SIG_DFL);
    std::raise(received);
  }).detach();

  auto wake = [](int signal) {
    received = signal;
    sem_post(&interrupted);
  };
  for (int signal : {SIGHUP, SIGINT, SIGTERM})
    if (std::signal(signal, wake) == SIG_IGN)
      std::signal(signal, SIG_IGN);
}

} // namespace warpsmith
