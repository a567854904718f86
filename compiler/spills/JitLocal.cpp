#include "compiler/spills/JitLocal.h"

#include "runtime/Device.h"
#include "support/Error.h"
#include "support/Parallel.h"
#include "support/Text.h"

namespace warpsmith::spills {

using runtime::Device;

static void measureModule(const Device &device, const Source &source,
                          std::span<Measurement *const> kernels) {
  const runtime::Driver &driver = device.driver;
  Device::Scope scope(device);
  std::string action = fmt::format("compiling '{}' for {}", source.label, device.name);
  CUmodule module = nullptr;
  driver.check(driver.moduleLoadDataEx(&module, source.ptx->text().c_str(), 0, nullptr, nullptr),
               action);
  std::unique_ptr<CUmod_st, decltype(driver.moduleUnload)> owner(module, driver.moduleUnload);
  for (Measurement *kernel : kernels) {
    CUfunction function = nullptr;
    int bytes = 0;
    std::string symbol(kernel->entry->symbol);
    driver.check(driver.moduleGetFunction(&function, module, symbol.c_str()), action);
    driver.check(driver.funcGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function),
                 action);
    kernel->jitLocal = bytes;
  }
}

static void measureSurvey(const Device &device, Survey &survey) {
  if (!survey.target->ptxFit(device.capability))
    return;
  std::map<const Source *, std::vector<Measurement *>> bySource;
  for (Measurement &kernel : survey.kernels)
    if (kernel.failure.empty() && kernel.entry && kernel.code.registers)
      bySource[kernel.source].push_back(&kernel);
  if (bySource.empty())
    return;
  std::vector modules(bySource.begin(), bySource.end());
  survey.card = device.capability;
  parallelFor(modules.size(),
              [&](size_t i) { measureModule(device, *modules[i].first, modules[i].second); });
}

void measureJitLocal(std::span<Survey> surveys, std::string_view device) {
  if (device == "none")
    return;
  bool isOptional = device == "auto";
  if (!isOptional && !parseCount(device))
    refuse("--device must be a card's number, auto or none, not '{}'", device);
  // Opening a card takes longer than reading most binaries, whose PTX is not measured.
  auto hasPtx = [](const Survey &survey) {
    return std::ranges::any_of(survey.kernels, &Measurement::entry);
  };
  if (isOptional && std::ranges::none_of(surveys, hasPtx))
    return;
  std::shared_ptr<Device> card;
  try {
    card = Device::open(isOptional ? "0" : device, /*defaultTarget=*/"", /*simulator=*/nullptr);
  } catch (const Error &) {
    if (isOptional)
      return;
    throw;
  }
  for (Survey &survey : surveys) {
    try {
      measureSurvey(*card, survey);
    } catch (const Error &error) {
      if (!isOptional)
        throw;
      survey.notes.push_back(fmt::format("jit_local is not fully measured: {}", error.what()));
    }
  }
}

} // namespace warpsmith::spills
