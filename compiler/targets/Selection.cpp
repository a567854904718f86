#include "compiler/targets/Selection.h"

#include "runtime/Driver.h"
#include "support/Error.h"
#include "support/Text.h"

namespace warpsmith {

constexpr const char *targetVariable = "WARPSMITH_TARGET";

static InstalledCard describeCard(const runtime::Driver &driver, int ordinal) {
  std::string action = fmt::format("querying card {}", ordinal);
  CUdevice device = 0;
  driver.check(driver.deviceGet(&device, ordinal), action);
  char name[256] = {};
  driver.check(driver.deviceGetName(name, sizeof name - 1, device), action);
  auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.check(driver.deviceGetAttribute(&value, which, device), action);
    return value;
  };
  return {name,
          {attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)}};
}

std::vector<InstalledCard> detectCards() {
  try {
    const runtime::Driver &driver = runtime::systemDriver();
    int count = 0;
    driver.check(driver.deviceGetCount(&count), "counting the cards");
    if (count <= 0)
      refuse("the driver reports no card");
    std::vector<InstalledCard> cards;
    for (int ordinal = 0; ordinal < count; ++ordinal)
      cards.push_back(describeCard(driver, ordinal));
    return cards;
  } catch (const Error &error) {
    refuse("cannot detect the native target: {}\n  Name a target instead, as in --target sm_90a or "
           "{}=sm_90a",
           error.what(), targetVariable);
  }
}

static void append(TargetList &targets, const TargetList &more) {
  for (const Target *target : more)
    if (std::ranges::find(targets, target) == targets.end())
      targets.push_back(target);
}

TargetList targetsForCards(std::span<const InstalledCard> cards) {
  TargetList targets;
  for (const InstalledCard &card : cards) {
    const Target *target = bestTarget(card.capability);
    if (!target)
      refuse("no target serves {} (compute capability {}); the targets run from {} to {}. Name one "
             "with --target, or hide the card with CUDA_VISIBLE_DEVICES",
             card.name, card.capability.str(), allTargets().front().name, allTargets().back().name);
    append(targets, {target});
  }
  std::ranges::sort(targets, {}, &Target::capability);
  return targets;
}

static bool isNative(std::string_view spelling) { return lowerCase(trim(spelling)) == "native"; }

/// Semicolons and spaces separate too, as in CMAKE_CUDA_ARCHITECTURES and TORCH_CUDA_ARCH_LIST.
static TargetList parseList(std::string_view list, TargetList (*native)()) {
  TargetList targets;
  for (std::string_view spelling : split(list, ",; \t"))
    append(targets, isNative(spelling) ? native() : TargetList{&parseTarget(spelling)});
  if (targets.empty())
    refuse("malformed target '{}': write a name such as sm_90a, or native", list);
  return targets;
}

static TargetList detectTargets() { return targetsForCards(detectCards()); }

TargetList targetsFromEnvironment() {
  std::string list = environmentValue(targetVariable);
  if (list.empty() || isNative(list))
    return {};
  try {
    return parseList(list, detectTargets);
  } catch (const Error &error) {
    refuse("{}: {}", targetVariable, error.what());
  }
}

static TargetList nativeTargets() {
  TargetList named = targetsFromEnvironment();
  return named.empty() ? detectTargets() : named;
}

TargetList resolveTargets(std::span<const std::string> lists) {
  if (lists.empty() && environmentValue(targetVariable).empty())
    refuse("no target: pass --target (sm_90a, a list, or native) or set {}", targetVariable);
  if (lists.empty())
    return nativeTargets();
  TargetList targets;
  for (const std::string &list : lists)
    append(targets, parseList(list, nativeTargets));
  return targets;
}

} // namespace warpsmith
