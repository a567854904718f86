#include "simulator/driver/Settings.h"

#include "simulator/Fault.h"
#include "support/Parallel.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace warpsmith::sim {

static uint64_t setting(const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest) {
  const char *text = std::getenv(name);
  if (!text || !*text)
    return fallback;
  uint64_t value = 0;
  auto [end, error] = std::from_chars(text, text + std::strlen(text), value);
  if (error != std::errc() || *end || value < lowest || value > highest)
    fault(CUDA_ERROR_INVALID_VALUE, "{} must be a number from {} to {}, not '{}'", name, lowest,
          highest, text);
  return value;
}

uint64_t seedSetting() { return setting("WARPSMITH_SIM_SEED", 0, 0, UINT64_MAX); }

uint32_t smCountSetting() { return setting("WARPSMITH_SIM_SMS", 4, 1, 1024); }

uint32_t threadsSetting() {
  static const size_t cores = std::clamp<size_t>(usableCores(), 1, 16);
  return setting("WARPSMITH_SIM_THREADS", cores, 1, 1024);
}

} // namespace warpsmith::sim
