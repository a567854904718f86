#include "compiler/spills/Source.h"

#include "support/Text.h"

#include <mutex>

namespace warpsmith::spills {

namespace fs = std::filesystem;

const Target &targetNamed(std::string_view name, std::string_view label) {
  if (const Target *known = findTarget(name))
    return *known;
  std::optional<int64_t> number = parseCount(trim(after(name, "_"), "af"));
  if (!number || *number > 9999)
    refuse("'{}' has a malformed target '{}'", label, name);
  using enum Target::Suffix;
  Target target{.capability = Capability::fromNumber(static_cast<int>(*number)),
                .suffix = name.ends_with('a')   ? Arch
                          : name.ends_with('f') ? Family
                                                : None};
  target.name = fmt::format("sm_{}{}", *number, name.substr(name.size() - (target.suffix != None)));
  static std::mutex mutex;
  static std::map<std::string, Target> others;
  std::lock_guard lock(mutex);
  return others.try_emplace(target.name, target).first->second;
}

fs::path originOf(const fs::path &path, const Target &target) {
  fs::path whole = fs::absolute(path).lexically_normal();
  if (!whole.has_filename())
    whole = whole.parent_path();
  if (std::string name = whole.filename(); contains(name, ".so."))
    whole.replace_filename(name.substr(0, name.find(".so.") + 3));
  std::string text = whole.replace_extension();
  std::string number(after(target.name, "_"));
  for (const char *separator : {".", "_", "-", "/"})
    for (const char *prefix : {"sm_", "sm", "compute_"})
      text = replaceAll(std::move(text), std::string(separator) + prefix + number, "");
  return text;
}

std::string Source::ptxText() const {
  return ptx ? ptx->text()
             : packedPtx->read([](std::string_view text) { return std::string(text); });
}

void Source::setPtx(std::string text) {
  // NVRTC and fatbins count a terminating NUL, and ptxas rejects it.
  text.erase(text.find_last_not_of('\0') + 1);
  ptx = std::make_unique<ptxas::PtxModule>(std::move(text));
  if (ptx->target().empty())
    refuse("'{}' is not PTX: it has no .target directive", label);
  if (!writtenFor)
    writtenFor = &targetNamed(ptx->target(), label);
}

/// For each of the plan's kernels, the nodes of the operations that launch it.
static std::vector<std::vector<std::string>> nodesOf(const runtime::TargetPlan &plan) {
  std::vector<std::vector<std::string>> nodes(plan.kernels.size());
  for (const runtime::Operation &operation : plan.operations) {
    std::set<uint32_t> launched;
    for (const runtime::Variant &variant : operation.variants)
      for (const runtime::Step &step : variant.steps)
        if (const auto *launch = std::get_if<runtime::Launch>(&step))
          launched.insert(launch->kernel);
    std::span names = operation.sourceNodes.empty() ? std::span(&operation.name, 1)
                                                    : std::span(operation.sourceNodes);
    for (uint32_t kernel : launched)
      nodes[kernel].insert(nodes[kernel].end(), names.begin(), names.end());
  }
  return nodes;
}

std::vector<Source> ownSources(const fs::path &path, const runtime::Manifest &manifest,
                               const std::function<OwnCode(size_t, size_t)> &code) {
  std::vector<Source> sources;
  for (size_t t = 0; t < manifest.targets.size(); ++t) {
    const runtime::TargetPlan &plan = manifest.targets[t];
    std::vector<std::vector<std::string>> nodes = nodesOf(plan);
    for (size_t k = 0; k < plan.kernels.size(); ++k) {
      const runtime::Kernel &kernel = plan.kernels[k];
      auto [ptx, cubin] = code(t, k);
      Source &source = sources.emplace_back(
          Source{.label = path / kernel.name,
                 .cubin = binary::Image{.stored = binary::Bytes::own(std::move(cubin))},
                 .threads = kernel.blockSize,
                 .dynamicShared = kernel.dynamicShared,
                 .bundle = path,
                 .kernel = kernel,
                 .ptxasVersion = manifest.ptxasVersion,
                 .nodes = std::move(nodes[k])});
      source.writtenFor = &targetNamed(plan.target, source.label);
      source.setPtx(std::move(ptx));
      source.origin = originOf(path, *source.writtenFor);
    }
  }
  return sources;
}

} // namespace warpsmith::spills
