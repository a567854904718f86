#include "tools/warpsmith/TensorFolder.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Npy.h"
#include "support/ScratchFolder.h"

#include <fmt/ranges.h>

#include <set>

namespace warpsmith::cli {

namespace fs = std::filesystem;
using runtime::Tensor;

static std::string fileName(std::string_view tensor) {
  std::string name;
  for (char c : tensor)
    name += c == '/' ? "%2F" : c == '%' ? "%25" : std::string(1, c);
  return name + ".npy";
}

std::vector<fs::path> tensorFiles(const fs::path &folder, std::span<const Tensor> tensors) {
  std::vector<fs::path> files;
  for (const Tensor &tensor : tensors)
    files.push_back(folder / fileName(tensor.name));
  return files;
}

static void checkFileNames(const fs::path &folder, const runtime::Manifest &manifest) {
  std::error_code error;
  std::set<std::string> extra;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, error))
    if (std::string name = entry.path().filename(); name.ends_with(".npy"))
      extra.insert(name);
  if (error)
    refuse("cannot read the folder '{}': {}", folder.string(), error.message());

  std::vector<std::string> missing;
  for (const Tensor &input : manifest.inputs)
    if (!extra.erase(fileName(input.name)))
      missing.push_back(fmt::format("{} for input '{}'", fileName(input.name), input.name));
  for (const std::string &name : manifest.foldedInputs)
    if (extra.contains(fileName(name)))
      refuse("cannot use '{}': input '{}' has an initializer, which was compiled in as a constant; "
             "remove the file, or remove the initializer from the model and compile it again",
             (folder / fileName(name)).string(), name);
  if (!extra.empty())
    fmt::print(stderr, "warning: the model has no input for {}\n", fmt::join(extra, ", "));
  if (!missing.empty())
    refuse("'{}' lacks {}", folder.string(), fmt::join(missing, ", "));
}

static HostTensor readInput(const fs::path &path, const Tensor &input) {
  HostTensor tensor = readNpy(path);
  ElementType given = tensor.type;
  try {
    tensor = convert(std::move(tensor), input.type);
  } catch (const Error &error) {
    refuse("cannot use '{}' for input '{}': {}", path.string(), input.name, error.what());
  }
  if (given != npyCarrier(input.type))
    fmt::print(stderr, "note: input '{}' was converted from {} to {}\n", input.name, nameOf(given),
               nameOf(input.type));
  return tensor;
}

std::vector<HostTensor> readInputs(const fs::path &folder, const runtime::Manifest &manifest) {
  checkFileNames(folder, manifest);
  std::vector<HostTensor> tensors;
  for (const Tensor &input : manifest.inputs)
    tensors.push_back(readInput(folder / fileName(input.name), input));
  return tensors;
}

void writeTensors(const fs::path &folder, std::span<const Tensor> declared,
                  std::vector<HostTensor> tensors) {
  createFolder(folder);
  // A full disk must not leave some files from this run and some from the last.
  try {
    ScratchFolder staged(temporarySibling(folder / "outputs"));
    for (size_t i = 0; i < tensors.size(); ++i)
      writeNpy(staged.path / fileName(declared[i].name), std::move(tensors[i]));
    staged.moveFilesInto(folder);
  } catch (const std::runtime_error &error) {
    refuse("the outputs were not written to '{}': {}", folder.string(), error.what());
  }
}

} // namespace warpsmith::cli
