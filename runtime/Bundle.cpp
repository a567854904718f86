#include "runtime/Bundle.h"

#include "runtime/Safetensors.h"
#include "support/Crc32c.h"
#include "support/Error.h"
#include "support/Sha256.h"

#include <fcntl.h>
#include <unistd.h>

#include <future>

namespace warpsmith::runtime {

namespace fs = std::filesystem;

fs::path codeFile(const TargetPlan &plan, const Kernel &kernel, CodeKind kind) {
  return fs::path(plan.target) / (kernel.name + (kind == CodeKind::Cubin ? ".cubin" : ".ptx"));
}

static void checkIsFolder(const fs::path &folder) {
  std::error_code error;
  fs::file_status status = fs::status(folder, error);
  if (error)
    refuse("cannot read the bundle '{}': {}", folder.string(), error.message());
  if (!fs::is_directory(status))
    refuse("'{}' is a file, not a bundle; `warpsmith compile` makes a bundle from a model",
           folder.string());
}

/// Runs `read`, and blames the file at `path` for its refusal.
static auto reading(const fs::path &path, auto read) {
  try {
    return read();
  } catch (const Error &cause) {
    refuse("cannot use '{}': {}", path.string(), cause.what());
  }
}

Bundle::Bundle(fs::path path) : folder(std::move(path)) {
  // Retry, because a concurrent compile may swap in a new folder and then empty this one.
  constexpr int attempts = 100;
  for (int attempt = 0; attempt < attempts; ++attempt, close())
    try {
      if (open() || !isReplaced())
        return;
    } catch (const Error &) {
      if (!root || !isReplaced())
        throw;
    }
  refuse("cannot read the bundle '{}': it keeps being replaced", folder.string());
}

/// Gives whether every file was there.
bool Bundle::open() {
  checkIsFolder(folder);
  root.emplace(folder, O_PATH);
  if (::faccessat(root->descriptor, fs::path(manifestFile).c_str(), F_OK, 0) != 0 &&
      errno == ENOENT)
    refuse("'{}' is not a bundle: it has no {}", folder.string(), manifestFile);
  MappedFile text(OpenFile(*root, manifestFile));
  manifest = reading(folder / manifestFile, [&] { return parseManifest(asText(text.bytes())); });

  auto attempt = [&](const fs::path &name, auto keep) {
    try {
      keep(OpenFile(*root, name));
    } catch (const Error &cause) {
      failures[name] = cause.what();
    }
  };
  attempt(weightsFile, [&](OpenFile file) { weights.emplace(std::move(file)); });
  // Map the files, since a descriptor for each of thousands of kernels would exceed the limit.
  for (const TargetPlan &plan : manifest.targets)
    for (const Kernel &kernel : plan.kernels)
      for (CodeKind kind : {CodeKind::Cubin, CodeKind::Ptx}) {
        fs::path name = codeFile(plan, kernel, kind);
        attempt(name, [&](const OpenFile &file) { code.try_emplace(name, file); });
      }
  return failures.empty();
}

void Bundle::close() {
  root.reset();
  weights.reset();
  code.clear();
  failures.clear();
}

std::string Bundle::readCode(const TargetPlan &plan, const Kernel &kernel, CodeKind kind) const {
  fs::path name = codeFile(plan, kernel, kind);
  if (!code.contains(name))
    throw Error(failures.at(name));
  std::string image(asText(code.at(name).bytes()));
  // The driver takes no length, so it would read past the end of a truncated image.
  if (sha256(image) != (kind == CodeKind::Cubin ? kernel.cubinSha256 : kernel.ptxSha256))
    refuse("cannot use '{}': its SHA-256 is not the manifest's, so it is damaged or was edited",
           (folder / name).string());
  return image;
}

MappedWeights
Bundle::mapWeights(const std::function<void(const MappedWeights &)> &meanwhile) const {
  if (!weights)
    throw Error(failures.at(std::string(weightsFile)));
  MappedWeights mapped{MappedFile(*weights)};
  mapped.data =
      reading(weights->path, [&] { return findWeights(mapped.file.bytes(), manifest.weights); });

  std::vector<std::span<const std::byte>> checked = mapped.data;
  for (size_t w = 0; w < checked.size(); ++w)
    if (!manifest.weights[w].crc32c)
      checked[w] = {};
  // Starting a thread takes longer than checking a megabyte.
  bool overlaps = meanwhile && mapped.file.bytes().size() > 1 << 20;
  std::future<std::vector<uint32_t>> pending = std::async(
      overlaps ? std::launch::async : std::launch::deferred, [&] { return crc32c(checked); });
  if (meanwhile)
    meanwhile(mapped);
  std::vector<uint32_t> found = pending.get();
  for (size_t w = 0; w < found.size(); ++w)
    if (found[w] != manifest.weights[w].crc32c.value_or(found[w]))
      refuse("cannot use '{}': the checksum of weight '{}' is not the manifest's, so it is damaged "
             "or was edited",
             weights->path.string(), manifest.weights[w].name);
  return mapped;
}

} // namespace warpsmith::runtime
