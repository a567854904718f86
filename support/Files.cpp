#include "support/Files.h"

#include "support/Error.h"
#include "support/Interrupts.h"
#include "support/MappedPages.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <random>
#include <utility>

namespace warpsmith {

namespace fs = std::filesystem;

[[noreturn]] static void refuseWithErrno(std::string_view verb, const fs::path &path) {
  std::string cause = std::generic_category().message(errno);
  refuse("cannot {} '{}': {}", verb, path.string(), cause);
}

static void refuseLfsPointer(const fs::path &path, std::string_view contents) {
  if (contents.starts_with("version https://git-lfs"))
    refuse("'{}' is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`",
           path.string());
}

OpenFile::OpenFile(fs::path path, int flags)
    : path(std::move(path)), descriptor(::open(this->path.c_str(), O_RDONLY | O_CLOEXEC | flags)) {
  if (descriptor < 0)
    refuseWithErrno("read", this->path);
}

OpenFile::OpenFile(const OpenFile &folder, const fs::path &name)
    : path(folder.path / name),
      descriptor(::openat(folder.descriptor, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor < 0)
    refuseWithErrno("read", path);
}

OpenFile::OpenFile(OpenFile &&other) noexcept
    : path(std::move(other.path)), descriptor(std::exchange(other.descriptor, -1)) {}

OpenFile::~OpenFile() {
  if (descriptor >= 0)
    ::close(descriptor);
}

bool OpenFile::isReplaced() const {
  struct stat held, named;
  return ::fstat(descriptor, &held) != 0 || ::stat(path.c_str(), &named) != 0 ||
         held.st_dev != named.st_dev || held.st_ino != named.st_ino;
}

std::string readFile(const fs::path &path) {
  OpenFile file(path);
  std::string contents;
  char chunk[1 << 16];
  while (ssize_t count = ::read(file.descriptor, chunk, sizeof chunk)) {
    if (count > 0)
      contents.append(chunk, count);
    else if (errno != EINTR)
      refuseWithErrno("read", path);
  }
  refuseLfsPointer(path, contents);
  return contents;
}

void writeFileAtomically(const fs::path &path, std::string_view contents) {
  // Write pipes and devices in place, since renaming would replace them. So too for /dev/stdout,
  // which may lead to a file that its opener would no longer see.
  std::error_code error;
  bool isLink = fs::is_symlink(path, error);
  fs::file_status old = fs::status(path, error);
  bool isReplaceable = fs::is_regular_file(old) && !(isLink && path.native().starts_with("/dev/"));
  if (!isReplaceable && (isLink || fs::exists(old)))
    return FileWriter(path).write(contents).close();
  fs::path file = isLink ? fs::canonical(path) : path, temporary = temporarySibling(file);
  auto lock = deferInterrupts();
  try {
    FileWriter writer(temporary);
    copyPermissions(file, temporary);
    writer.write(contents).close();
    if (::rename(temporary.c_str(), file.c_str()) != 0)
      refuseWithErrno("write", path);
  } catch (const Error &) {
    int cause = errno;
    ::unlink(temporary.c_str());
    errno = cause;
    refuseWithErrno("write", path);
  }
}

void checkSparesInputs(const fs::path &output, std::span<const fs::path> inputs) {
  std::error_code ignored;
  bool isFolder = fs::is_directory(output, ignored);
  // Writing to a terminal or a pipe destroys nothing.
  if (!isFolder && !fs::is_regular_file(output, ignored))
    return;
  for (const fs::path &input : inputs) {
    if (fs::equivalent(output, input, ignored))
      refuse("the output '{}' is the input '{}', so it will not be written", output.string(),
             input.string());
    for (fs::path above = isFolder ? fs::canonical(input, ignored) : ""; above.has_relative_path();)
      if (above = above.parent_path(); fs::equivalent(output, above, ignored))
        refuse("the output '{}' holds the input '{}', so it will not be replaced", output.string(),
               input.string());
  }
}

void copyPermissions(const fs::path &old, const fs::path &replacement) {
  struct stat status;
  if (::stat(old.c_str(), &status) != 0)
    return;
  // Only root may give a file away. If the group cannot be kept either, the new one gets no rights
  // that others lack.
  if (::chown(replacement.c_str(), status.st_uid, status.st_gid) != 0 &&
      ::chown(replacement.c_str(), -1, status.st_gid) != 0)
    status.st_mode &= ~S_IRWXG | (status.st_mode & S_IRWXO) << 3;
  std::string list(XATTR_SIZE_MAX, '\0');
  for (const char *name : {"system.posix_acl_access", "system.posix_acl_default"}) {
    ssize_t size = ::getxattr(old.c_str(), name, list.data(), list.size());
    if (size > 0)
      ::setxattr(replacement.c_str(), name, list.data(), size, 0);
    else
      ::removexattr(replacement.c_str(), name);
  }
  // Ignore a failure: it means a file system without modes, where no access can be widened.
  ::chmod(replacement.c_str(), status.st_mode & (S_ISDIR(status.st_mode) ? ALLPERMS : ACCESSPERMS));
}

void createFolder(const fs::path &path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error)
    refuse("cannot create the folder '{}': {}", path.string(), error.message());
}

fs::path temporarySibling(const fs::path &path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".warpsmith-{:08x}{:08x}.tmp", random(), random());
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
MappedFile::MappedFile(const fs::path &path) : MappedFile(OpenFile(path, O_NONBLOCK)) {}

MappedFile::MappedFile(const OpenFile &file) {
  const fs::path &path = file.path;
  struct stat status;
  if (::fstat(file.descriptor, &status) != 0)
    refuseWithErrno("read", path);
  if (!S_ISREG(status.st_mode))
    refuse("cannot read '{}': it is {}", path.string(),
           S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  if (status.st_size == 0)
    return;
  char start[32] = {};
  if (::pread(file.descriptor, start, sizeof start, 0) < 0)
    refuseWithErrno("read", path);
  refuseLfsPointer(path, {start, sizeof start});
  void *address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED)
    refuseWithErrno("map", path);
  mapping = {static_cast<const std::byte *>(address), static_cast<size_t>(status.st_size)};
  trackMapping(mapping, /*isLive=*/true);
}

MappedFile::MappedFile(MappedFile &&other) noexcept : mapping(std::exchange(other.mapping, {})) {}

MappedFile::~MappedFile() {
  if (mapping.empty())
    return;
  trackMapping(mapping, /*isLive=*/false);
  ::munmap(const_cast<std::byte *>(mapping.data()), mapping.size());
}

FileWriter::FileWriter(fs::path path)
    : path(std::move(path)),
      descriptor(::open(this->path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor < 0)
    refuseWithErrno("write", this->path);
}

FileWriter::~FileWriter() {
  if (descriptor >= 0)
    ::close(descriptor);
}

FileWriter &FileWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      refuseWithErrno("write", path);
  }
  return *this;
}

void FileWriter::close() {
  if (::close(std::exchange(descriptor, -1)) != 0)
    refuseWithErrno("write", path);
}

} // namespace warpsmith
