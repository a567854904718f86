#include "compiler/ptxas/Toolkit.h"

#include "compiler/ptxas/Disassembler.h"
#include "compiler/ptxas/InstalledToolkits.h"
#include "compiler/ptxas/Process.h"
#include "support/Crc32c.h"
#include "support/Error.h"
#include "support/Text.h"

#include <unistd.h>

#include <fstream>
#include <set>

namespace warpsmith::ptxas {

namespace fs = std::filesystem;

/// CUDA 11 is the first release that knows sm_80.
constexpr int64_t oldestRelease = 11;
/// NVIDIA's bug 6111901 leaves stale registers after nested divergence. Its fix changes only the
/// code for Blackwell, which starts at compute capability 10.0.
constexpr std::string_view firstMiscompiling = "12.8", firstFixed = "13.2.86";
constexpr Capability blackwell{10, 0};

static std::string howToInstall() {
  return fmt::format("run `pip install --target DIR nvidia-cuda-nvcc=={0} nvidia-nvvm=={0}`, and "
                     "set WARPSMITH_PTXAS to DIR/nvidia/cu13",
                     firstFixed);
}

static bool isProgram(const fs::path &path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

static fs::path locateNamed(const fs::path &named, std::string_view origin) {
  for (const fs::path &candidate : {named, named / "ptxas", named / "bin" / "ptxas"})
    if (isProgram(candidate))
      return candidate;
  refuse("{} names {}, which is neither a ptxas program nor a toolkit that has one", origin,
         named.string());
}

static std::vector<fs::path> searchedFolders() {
  const fs::path system = "/usr/local/cuda";
  std::error_code error;
  fs::path prefix = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
  // The build fetches a toolkit of its own, and installs it, only when the machine's will not do.
  std::vector<fs::path> folders{prefix / "libexec/warpsmith/cuda/bin"};
  if (prefix / "cuda" != system)
    folders.push_back(prefix / "cuda/bin");
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (std::string root = environmentValue(variable); !root.empty())
      folders.push_back(fs::path(root) / "bin");
  std::string path = environmentValue("PATH");
  for (std::string_view folder : split(path, ":"))
    folders.emplace_back(folder);
  folders.push_back(system / "bin");
  return folders;
}

static fs::path search() {
  for (const fs::path &folder : searchedFolders())
    if (isProgram(folder / "ptxas"))
      return folder / "ptxas";
  refuse("ptxas was not found in CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda. Install the CUDA "
         "toolkit; or {}",
         howToInstall());
}

static fs::path locate(const fs::path &named) {
  if (!named.empty())
    return locateNamed(named, "--ptxas");
  if (std::string variable = environmentValue("WARPSMITH_PTXAS"); !variable.empty())
    return locateNamed(variable, "WARPSMITH_PTXAS");
  return search();
}

/// Reads "Cuda compilation tools, release 13.0, V13.0.88".
static std::string askVersion(const fs::path &program) {
  ProcessResult result = runProcess({program, "--version"});
  std::string_view version = after(after(result.output, "release "), ", V");
  version = version.substr(0, version.find_first_not_of("0123456789."));
  std::optional<int64_t> release = parseCount(before(version, "."));
  if (result.exitStatus != 0 || !release)
    refuse("{} is not ptxas: --version printed '{}'", program.string(),
           before(trim(result.output), "\n"));
  if (*release < oldestRelease)
    refuse("{} is ptxas {}, which is too old: every target needs CUDA {} or later",
           program.string(), version, oldestRelease);
  return std::string(version);
}

/// By content, so that a cache serves a fresh installation too. CRC-32C takes milliseconds.
static std::optional<std::string> fingerprintOf(const fs::path &program) {
  std::ifstream file(program, std::ios::binary);
  std::string piece(256 << 10, '\0'), sums;
  while (file.read(piece.data(), piece.size()).gcount() > 0) {
    if (sums.empty() && !piece.starts_with("\177ELF"))
      return std::nullopt;
    auto bytes = std::as_bytes(std::span(piece).first(file.gcount()));
    sums += fmt::format("{:08x}", crc32c({&bytes, 1}).front());
  }
  return file.eof() ? std::optional(sums) : std::nullopt;
}

Toolkit findToolkit(const fs::path &named) {
  fs::path program = fs::absolute(locate(named));
  return {program, askVersion(program), fingerprintOf(program)};
}

fs::path findDisassembler(const fs::path &named) {
  std::vector<fs::path> folders = searchedFolders();
  folders.insert(folders.begin(), locate(named).parent_path());
  for (const fs::path &folder : folders)
    if (isProgram(folder / "nvdisasm"))
      return fs::absolute(folder / "nvdisasm");
  refuse("nvdisasm, which reads cubins, is not beside ptxas, nor in CUDA_HOME, CUDA_PATH, PATH or "
         "/usr/local/cuda. It comes with the CUDA toolkit, and as the PyPI package "
         "nvidia-cuda-nvdisasm");
}

InstalledToolkits::InstalledToolkits(const fs::path &named) {
  std::vector<fs::path> programs;
  std::error_code error;
  auto children = [&](const fs::path &folder) {
    return std::set<fs::path>(fs::directory_iterator(folder, error), {});
  };
  if (!named.empty() || !environmentValue("WARPSMITH_PTXAS").empty()) {
    programs.push_back(fs::absolute(locate(named)));
    // Triton has another, ptxas-blackwell, beside its ptxas.
    for (const fs::path &other : children(programs.front().parent_path()))
      if (other.filename().native().starts_with("ptxas"))
        programs.push_back(other);
  }
  for (const fs::path &folder : searchedFolders())
    programs.push_back(folder / "ptxas");
  for (const fs::path &folder : children("/usr/local"))
    if (folder.filename().native().starts_with("cuda-"))
      programs.push_back(folder / "bin/ptxas");
  std::set<fs::path> seen;
  for (const fs::path &program : programs)
    try {
      if (isProgram(program) && seen.insert(fs::canonical(program, error)).second)
        toolkits.push_back({fs::absolute(program), askVersion(program)});
    } catch (const Error &) {
      // One that is too old or broken is of no use, but another may be.
    }
}

std::optional<Toolkit> InstalledToolkits::withVersion(std::string_view version) const {
  for (const Toolkit &toolkit : toolkits)
    if ((toolkit.version + '.').starts_with(std::string(version) + '.'))
      return Toolkit{toolkit.ptxas, toolkit.version, fingerprintOf(toolkit.ptxas)};
  return std::nullopt;
}

static bool isOlder(std::string_view version, std::string_view other) {
  return std::ranges::lexicographical_compare(split(version, "."), split(other, "."), {},
                                              parseCount, parseCount);
}

void requireSoundToolkit(std::span<const Target *const> targets) {
  auto exposed = std::ranges::find_if(
      targets, [](const Target *target) { return target->capability >= blackwell; });
  if (exposed == targets.end())
    return;
  Toolkit toolkit = findToolkit();
  if (!isOlder(toolkit.version, firstMiscompiling) && isOlder(toolkit.version, firstFixed))
    refuse("ptxas {} ({}) can write wrong code for {}: it has NVIDIA's bug 6111901, which leaves "
           "stale registers after nested divergence. Use ptxas {} or later: {}. To build with this "
           "one all the same, name it with --ptxas",
           toolkit.version, toolkit.ptxas.string(), (*exposed)->name, firstFixed, howToInstall());
}

fs::path Toolkit::libdevice() const {
  constexpr std::string_view standard = "nvvm/libdevice/libdevice.10.bc";
  constexpr std::string_view debian = "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc";
  std::error_code error;
  for (const fs::path &program : {ptxas, fs::canonical(ptxas, error)})
    for (std::string_view layout : {standard, debian})
      if (fs::path file = program.parent_path().parent_path() / layout; fs::exists(file, error))
        return file;
  refuse("libdevice was not found at {}, beside ptxas. Install the whole CUDA toolkit, or the PyPI "
         "package nvidia-nvvm",
         (ptxas.parent_path().parent_path() / standard).string());
}

} // namespace warpsmith::ptxas
