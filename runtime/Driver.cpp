#include "runtime/Driver.h"

#include <dlfcn.h>

namespace warpsmith::runtime {

std::string Driver::describe(CUresult result) const {
  const char *name = nullptr, *meaning = nullptr;
  getErrorName(result, &name);
  getErrorString(result, &meaning);
  std::string text = name ? name : fmt::format("CUDA error {}", static_cast<int>(result));
  if (const char *details = describeFault ? describeFault() : nullptr; details && *details)
    return fmt::format("{}: {}", text, details);
  return meaning ? fmt::format("{} ({})", text, meaning) : text;
}

void Driver::fail(CUresult result, std::string_view action) const {
  throw DeviceError(fmt::format("{} failed: {}", action, describe(result)));
}

template <typename Function>
static void resolve(void *library, const char *name, Function &entry) {
  entry = reinterpret_cast<Function>(dlsym(library, name));
  // Drivers before 570 have only the first version, which takes the same arguments.
  if (!entry && std::string_view(name) == "cuEventElapsedTime_v2")
    entry = reinterpret_cast<Function>(dlsym(library, "cuEventElapsedTime"));
  if (!entry)
    throw DeviceError(fmt::format("the NVIDIA driver is too old: libcuda.so.1 has no {}", name));
}

static Driver openSystemDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw DeviceError(fmt::format(
        "no NVIDIA driver was found ({}); the device 'sim' runs without one", dlerror()));

  Driver driver;
  // Quoting in a second macro lets cuda.h's renaming happen first.
#define QUOTE(function) #function
#define RESOLVE(member, function) resolve(library, QUOTE(function), driver.member);
  WARPSMITH_DRIVER_ENTRIES(RESOLVE)
  WARPSMITH_CAPTURE_ENTRIES(RESOLVE)
#undef RESOLVE
#define LOOK_UP(member, function)                                                                  \
  driver.member = reinterpret_cast<decltype(driver.member)>(dlsym(library, QUOTE(function)));
  WARPSMITH_OPTIONAL_ENTRIES(LOOK_UP)
#undef LOOK_UP
#undef QUOTE
  driver.check(driver.init(0), "starting the NVIDIA driver");
  return driver;
}

const Driver &systemDriver() {
  static const Driver driver = openSystemDriver();
  return driver;
}

} // namespace warpsmith::runtime
