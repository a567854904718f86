#include "support/ScratchFolder.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include <cstring>

namespace warpsmith {

namespace fs = std::filesystem;

static fs::path createTemporaryFolder() {
  std::string parent = environmentValue("TMPDIR");
  if (parent.empty())
    parent = "/tmp";
  std::string name = fs::absolute(parent) / "warpsmith-XXXXXX";
  if (!mkdtemp(name.data()))
    refuse("cannot create a temporary folder in {} (set TMPDIR to change it): {}", parent,
           std::strerror(errno));
  return name;
}

ScratchFolder::ScratchFolder() : path(createTemporaryFolder()) {}

ScratchFolder::ScratchFolder(fs::path where) : path(std::move(where)) { createFolder(path); }

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

} // namespace warpsmith
