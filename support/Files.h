// Reading and writing files. Every failure is a refusal that names the path and the cause.
// So is reading a Git LFS pointer, which a checkout can leave in place of any file.

#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace warpsmith {

inline std::string_view asText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

std::string readFile(const std::filesystem::path &path);

/// Readers see the old contents or the new, never a part. Links and permissions are kept. A pipe
/// or a device is written in place.
void writeFileAtomically(const std::filesystem::path &path, std::string_view contents);

/// Refuses an `output` that is one of `inputs`, under whatever name, or is a folder that holds one.
/// Paths that are empty or do not exist are passed over.
void checkSparesInputs(const std::filesystem::path &output,
                       std::span<const std::filesystem::path> inputs);

/// Gives `replacement` the mode, group and access list of `old`, so that no more users can reach
/// it. Nothing happens if `old` does not exist.
void copyPermissions(const std::filesystem::path &old, const std::filesystem::path &replacement);

/// Creates a folder and its parents, unless it exists.
void createFolder(const std::filesystem::path &path);

/// An unused hidden name beside `path`, under which to build what will be renamed to `path`.
std::filesystem::path temporarySibling(const std::filesystem::path &path);

/// A file or folder, held open. It stays the same one, whatever happens to its name.
class OpenFile {
public:
  explicit OpenFile(std::filesystem::path path, int flags = 0);
  /// Opens `name` in `folder`. A named pipe is opened without waiting for a writer.
  OpenFile(const OpenFile &folder, const std::filesystem::path &name);
  OpenFile(OpenFile &&other) noexcept;
  ~OpenFile();

  /// Whether `path` now leads elsewhere.
  bool isReplaced() const;

  std::filesystem::path path;
  int descriptor;
};

/// A regular file, mapped read-only. Its bytes stay where they are when the object is moved.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  explicit MappedFile(const OpenFile &file);
  MappedFile(MappedFile &&other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return mapping; }

private:
  std::span<const std::byte> mapping;
};

/// Writes a new file piece by piece, without buffering.
class FileWriter {
public:
  explicit FileWriter(std::filesystem::path path);
  FileWriter(const FileWriter &) = delete;
  ~FileWriter();

  FileWriter &write(std::string_view bytes);
  /// Also reports write errors that the file system defers until closing.
  void close();

private:
  std::filesystem::path path;
  int descriptor;
};

} // namespace warpsmith
