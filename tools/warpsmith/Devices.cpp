#include "tools/warpsmith/Devices.h"

#include "compiler/targets/Selection.h"
#include "support/Text.h"

#include <fmt/format.h>

#include <array>

namespace warpsmith::cli {

using namespace runtime;

std::shared_ptr<Device> openDevice(std::string_view name, std::string_view target) {
  return Device::open(name, target, warpsmithOpenSimulator);
}

std::shared_ptr<Device> findCard() {
  try {
    return Device::open("0", "", nullptr);
  } catch (const DeviceError &) {
    return nullptr;
  }
}

std::shared_ptr<Device> openDeviceFor(std::string_view name, const Target &target) {
  if (!name.empty())
    return openDevice(name, target.name);
  std::shared_ptr<Device> card = findCard();
  return card && canRun(*card, target) ? card : openDevice("sim", target.name);
}

const Target &targetOfDevice(std::string_view name) {
  if (constexpr std::string_view prefix = "sim:"; name.starts_with(prefix))
    return parseTarget(name.substr(prefix.size()));
  std::shared_ptr<Device> device = openDevice(name, "sm_90a");
  return *targetsForCards(std::array{InstalledCard{device->name, device->capability}}).front();
}

const Card *identify(const Device &device) {
  std::string name = replaceAll(lowerCase(device.name), " ", "-");
  for (const Card &card : allCards())
    if (card.capability == device.capability && card.smCount == device.smCount &&
        contains(name, card.name))
      return &card;
  return nullptr;
}

bool canRun(const Device &device, const Target &target) {
  return target.ptxFit(device.capability) &&
         device.sharedBytesPerBlock >= target.sharedBytesPerBlock;
}

std::unique_ptr<Model> loadModel(Bundle bundle, std::string_view name) {
  std::shared_ptr<Device> device = openDevice(name, bundle.manifest.targets.front().target);
  auto model = std::make_unique<Model>(std::move(bundle), std::move(device));
  printNotices(*model);
  return model;
}

void printNotices(const Model &model) {
  for (const std::string &notice : model.notices())
    fmt::print(stderr, "note: {}\n", notice);
}

} // namespace warpsmith::cli
