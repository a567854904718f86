// What the commands that run kernels do with `--device`.

#pragma once

#include "arch-tables/Card.h"
#include "runtime/Model.h"

namespace warpsmith::cli {

/// `name` is a card's number, `sim:TARGET`, or `sim`, which simulates `target`.
std::shared_ptr<runtime::Device> openDevice(std::string_view name, std::string_view target);

/// Card 0, or null.
std::shared_ptr<runtime::Device> findCard();

/// The device called `name`. Without a name, card 0 if it can run `target`, and else the simulator.
std::shared_ptr<runtime::Device> openDeviceFor(std::string_view name, const Target &target);

/// What to compile for, to run on the device called `name`. A bare `sim` gives sm_90a.
const Target &targetOfDevice(std::string_view name);

/// The row of the table of cards that describes the device, or null.
const Card *identify(const runtime::Device &device);

bool canRun(const runtime::Device &device, const Target &target);

/// Loads the bundle on the device called `name`, and prints its notices.
std::unique_ptr<runtime::Model> loadModel(runtime::Bundle bundle, std::string_view name);
void printNotices(const runtime::Model &model);

} // namespace warpsmith::cli
