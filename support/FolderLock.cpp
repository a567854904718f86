#include "support/FolderLock.h"

#include "support/Error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

namespace warpsmith {

FolderLock::FolderLock(const std::filesystem::path &folder)
    : descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor < 0)
    refuse("cannot open the folder '{}': {}", folder.string(), std::strerror(errno));
  while (::flock(descriptor, LOCK_EX) != 0)
    if (int cause = errno; cause != EINTR) {
      ::close(descriptor);
      refuse("cannot lock the folder '{}': {}", folder.string(), std::strerror(cause));
    }
}

FolderLock::~FolderLock() { ::close(descriptor); }

} // namespace warpsmith
