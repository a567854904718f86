#include "runtime/CommandList.h"

#include "runtime/TensorMaps.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace warpsmith::runtime {

void CommandList::addInputCopies() {
  const Memory::Given &given = context.memory.given;
  for (const PlacedTensor &input : given.placement.inputs)
    if (input.standIn)
      commands.emplace_back(Transfer{input.address(given.workspace), input.given->data,
                                     static_cast<size_t>(input.bytes)});
}

void CommandList::addOutputCopies() {
  const Memory::Given &given = context.memory.given;
  for (const PlacedTensor &output : given.placement.outputs)
    if (output.standIn)
      commands.emplace_back(Transfer{output.given->data, output.address(given.workspace),
                                     static_cast<size_t>(output.bytes)});
}

void CommandList::add(std::span<const Operation> operations) {
  reserveArguments(operations);
  for (const Operation &operation : operations)
    add(operation);
}

/// Commands and launches point into these vectors, so they must never grow.
void CommandList::reserveArguments(std::span<const Operation> operations) {
  size_t stepCount = 0, argumentCount = 0, mapCount = 0;
  for (const Operation &operation : operations)
    for (const Step &step : operation.variants[context.bindings.chooseVariant(operation)].steps) {
      ++stepCount;
      if (const auto *launch = std::get_if<Launch>(&step)) {
        argumentCount += launch->arguments.size();
        for (const Argument &argument : launch->arguments)
          mapCount += std::holds_alternative<TensorMap>(argument);
      }
    }
  launches.reserve(stepCount);
  arguments.reserve(argumentCount + stepCount);
  words.reserve(argumentCount - mapCount);
  maps.reserve(mapCount);
}

void CommandList::add(const Operation &operation) {
  size_t variant = context.bindings.chooseVariant(operation);
  try {
    for (const Step &step : operation.variants[variant].steps) {
      if (context.filter && !context.filter(operation, step))
        continue;
      if (const auto *launch = std::get_if<Launch>(&step))
        add(*launch, operation, variant);
      else
        add(std::get<Clear>(step));
    }
  } catch (const DeviceError &) {
    throw;
  } catch (const Error &error) {
    refuse("'{}' cannot run with {}: {}", operation.name, context.bindings.describeSymbols(),
           error.what());
  }
}

void CommandList::add(const Launch &launch, const Operation &operation, size_t variant) {
  constexpr int64_t gridLimits[] = {INT32_MAX, 65535, 65535};
  if (std::ranges::any_of(launch.grid, [&](ExprId id) { return context.bindings[id] == 0; }))
    return;

  KernelLaunch command{.step = &launch,
                       .operation = &operation,
                       .variant = variant,
                       .arguments = arguments.data() + arguments.size()};
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    int64_t blocks = context.bindings[launch.grid[axis]];
    if (blocks < 0 || blocks > gridLimits[axis])
      refuse("its grid would have {} blocks along {}, and the limit is {}", blocks, "xyz"[axis],
             gridLimits[axis]);
    command.grid[axis] = blocks;
  }
  if (int64_t cluster = context.plan.kernels[launch.kernel].clusterSize;
      command.grid[0] % cluster != 0)
    refuse("its grid of {} blocks does not divide into clusters of {}", command.grid[0], cluster);
  // Only a kernel of this run can be overlapped; a fill or a copy has to end first.
  Chain *chain = commands.empty() ? nullptr : std::get_if<Chain>(&commands.back());
  command.dependent = launch.dependent && endsInKernel();
  size_t firstWord = words.size(), firstMap = maps.size();
  for (const Argument &argument : launch.arguments)
    arguments.push_back(std::visit([this](const auto &each) { return store(each); }, argument));
  // End with a null, so that a damaged plan with too few arguments causes no wild read.
  arguments.push_back(nullptr);
  command.words = std::span(words).subspan(firstWord);
  command.maps = std::span(maps).subspan(firstMap);
  launches.push_back(command);
  if (chain)
    *chain = Chain(launches).last(chain->size() + 1);
  else
    commands.emplace_back(Chain(launches).last(1));
}

void CommandList::add(const Clear &clear) {
  if (int64_t bytes = context.bindings[clear.bytes])
    commands.emplace_back(Fill{context.memory.locate(clear.start, bytes), size_t(bytes)});
}

void CommandList::add(const Copy &copy) {
  if (int64_t bytes = context.bindings[copy.bytes])
    commands.emplace_back(Transfer{context.memory.locate(copy.to, bytes),
                                   context.memory.locate(copy.from, bytes), size_t(bytes)});
}

void *CommandList::store(const Pointer &pointer) {
  return &words.emplace_back(context.memory.address(pointer));
}

void *CommandList::store(const Scalar &scalar) {
  int64_t value = context.bindings[scalar.value];
  if (scalar.type == ElementType::I32 && !std::in_range<int32_t>(value))
    refuse("a 32-bit argument would be {}", value);
  // The host is little-endian, so a word also serves as its own low half.
  return &words.emplace_back(value);
}

void *CommandList::store(const TensorMap &map) {
  return &maps.emplace_back(encodeTensorMap(context.device, map, context.bindings,
                                            context.memory.address(map.base),
                                            context.memory.bufferOf(map.base).bytes));
}

/// Checks clusters against the stream's green context, which may have fewer SMs than the model's.
/// Clusters of two blocks fit in every partition.
void CommandList::checkClustersFit(CUstream stream) const {
  std::optional<int> smCount;
  for (const KernelLaunch &launch : launches)
    if (context.plan.kernels[launch.step->kernel].clusterSize > 2) {
      if (!smCount && !(smCount = context.device.greenSmCount(stream)))
        return;
      context.kernels.checkClusterFits(launch.step->kernel, stream, *smCount);
    }
}

void CommandList::submit(CUstream stream, Replays *replays) const {
  checkClustersFit(stream);
  for (const auto &command : commands) {
    if (const auto *fill = std::get_if<Fill>(&command))
      submit(*fill, stream);
    else if (const auto *copy = std::get_if<Transfer>(&command))
      submit(*copy, stream);
    else if (!replays || !replays->replay(std::get<Chain>(command), stream, context.log))
      for (const KernelLaunch &launch : std::get<Chain>(command))
        submit(launch, stream);
  }
}

void CommandList::submit(const KernelLaunch &launch, CUstream stream) const {
  const Kernel &kernel = context.plan.kernels[launch.step->kernel];
  LaunchConfig config(kernel, launch.grid, stream, launch.dependent);
  if (CUresult result = driver.launchKernelEx(&config, context.kernels[launch.step->kernel],
                                              launch.arguments, nullptr))
    driver.fail(result,
                fmt::format("launching kernel '{}' for '{}'", kernel.name, launch.operation->name));
}

void CommandList::submit(const Fill &fill, CUstream stream) const {
  driver.check(driver.memsetD8Async(fill.start, 0, fill.bytes, stream), "clearing a buffer");
}

void CommandList::submit(const Transfer &copy, CUstream stream) const {
  driver.check(driver.memcpyDtoDAsync(copy.to, copy.from, copy.bytes, stream), "copying a tensor");
}

std::string CommandList::describe() const {
  std::string text;
  for (const auto &command : commands) {
    if (const auto *copy = std::get_if<Transfer>(&command))
      text += fmt::format("  copy {} bytes of a misaligned tensor\n", copy->bytes);
    const auto *chain = std::get_if<Chain>(&command);
    for (const KernelLaunch &launch : chain ? *chain : Chain()) {
      const Kernel &kernel = context.plan.kernels[launch.step->kernel];
      bool isFallback = kernel.tier == "generic" && kernel.opKind != "rows";
      text +=
          fmt::format("  {}: variant {} of {}, kernel {} ({}), grid {}{}{}\n",
                      launch.operation->name, launch.variant + 1, launch.operation->variants.size(),
                      kernel.name, kernel.candidate, fmt::join(launch.grid, "x"),
                      kernel.explanation ? ", bucket " + kernel.explanation->bucket : "",
                      isFallback ? ", fallback to the generic tier" : "");
    }
  }
  return text;
}

} // namespace warpsmith::runtime
