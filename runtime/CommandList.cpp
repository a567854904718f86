#include "runtime/CommandList.h"

#include "runtime/TensorMaps.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace warpsmith::runtime {

CommandList::CommandList(const RunContext &context)
    : context(context), driver(context.device.driver) {
  reserveArguments();
  for (const PlacedTensor &input : context.placement.inputs)
    if (input.standIn)
      commands.emplace_back(Copy{input.address(context.workspace), input.given->data,
                                 static_cast<size_t>(input.bytes)});
  for (const Operation &operation : context.plan.operations)
    add(operation);
  for (const PlacedTensor &output : context.placement.outputs)
    if (output.standIn)
      commands.emplace_back(Copy{output.given->data, output.address(context.workspace),
                                 static_cast<size_t>(output.bytes)});
}

/// `arguments` points into `words` and `maps`, so they must never grow.
void CommandList::reserveArguments() {
  size_t stepCount = 0, argumentCount = 0, mapCount = 0;
  for (const Operation &operation : context.plan.operations)
    for (const Step &step : operation.variants[context.bindings.chooseVariant(operation)].steps) {
      ++stepCount;
      if (const auto *launch = std::get_if<Launch>(&step)) {
        argumentCount += launch->arguments.size();
        for (const Argument &argument : launch->arguments)
          mapCount += std::holds_alternative<TensorMap>(argument);
      }
    }
  commands.reserve(stepCount);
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
                       .firstArgument = arguments.size()};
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
  command.dependent = launch.dependent && !commands.empty() &&
                      std::holds_alternative<KernelLaunch>(commands.back());
  for (const Argument &argument : launch.arguments)
    arguments.push_back(std::visit([this](const auto &each) { return store(each); }, argument));
  // End with a null, so that a damaged plan with too few arguments causes no wild read.
  arguments.push_back(nullptr);
  commands.emplace_back(command);
}

void CommandList::add(const Clear &clear) {
  int64_t bytes = context.bindings[clear.bytes], offset = context.bindings[clear.start.offset];
  if (bytes == 0)
    return;
  PlacedBuffer buffer = bufferOf(clear.start);
  if (bytes < 0 || offset < 0 || bytes > buffer.bytes - offset)
    refuse("it would clear {} bytes at offset {} of a buffer of {}", bytes, offset, buffer.bytes);
  commands.emplace_back(Fill{buffer.address + offset, static_cast<size_t>(bytes)});
}

PlacedBuffer CommandList::bufferOf(const Pointer &pointer) const {
  if (pointer.buffer == BufferKind::Workspace)
    return {context.workspace, context.placement.planBytes};
  if (pointer.buffer == BufferKind::Weight)
    return context.weights[pointer.index];
  if (pointer.buffer == BufferKind::Fault)
    return {context.faultRecord, 0};
  const PlacedTensor &tensor = pointer.buffer == BufferKind::Input
                                   ? context.placement.inputs[pointer.index]
                                   : context.placement.outputs[pointer.index];
  return {tensor.address(context.workspace), tensor.bytes};
}

CUdeviceptr CommandList::address(const Pointer &pointer) const {
  return bufferOf(pointer).address + context.bindings[pointer.offset];
}

void *CommandList::store(const Pointer &pointer) { return &words.emplace_back(address(pointer)); }

void *CommandList::store(const Scalar &scalar) {
  int64_t value = context.bindings[scalar.value];
  if (scalar.type == ElementType::I32 && !std::in_range<int32_t>(value))
    refuse("a 32-bit argument would be {}", value);
  // The host is little-endian, so a word also serves as its own low half.
  return &words.emplace_back(value);
}

void *CommandList::store(const TensorMap &map) {
  return &maps.emplace_back(encodeTensorMap(context.device, map, context.bindings,
                                            address(map.base), bufferOf(map.base).bytes));
}

/// Checks clusters against the stream's green context, which may have fewer SMs than the model's.
/// Clusters of two blocks fit in every partition.
void CommandList::checkClustersFit(CUstream stream) const {
  std::optional<int> smCount;
  for (const auto &command : commands)
    if (const auto *launch = std::get_if<KernelLaunch>(&command);
        launch && context.plan.kernels[launch->step->kernel].clusterSize > 2) {
      if (!smCount && !(smCount = context.device.greenSmCount(stream)))
        return;
      context.kernels.checkClusterFits(launch->step->kernel, stream, *smCount);
    }
}

void CommandList::submit(CUstream stream) {
  checkClustersFit(stream);
  for (const auto &command : commands)
    std::visit([&](const auto &each) { submit(each, stream); }, command);
}

void CommandList::submit(const KernelLaunch &launch, CUstream stream) {
  const Kernel &kernel = context.plan.kernels[launch.step->kernel];
  LaunchConfig config(kernel, launch.grid, stream, launch.dependent);
  if (CUresult result = driver.launchKernelEx(&config, context.kernels[launch.step->kernel],
                                              arguments.data() + launch.firstArgument, nullptr))
    driver.fail(result,
                fmt::format("launching kernel '{}' for '{}'", kernel.name, launch.operation->name));
}

void CommandList::submit(const Fill &fill, CUstream stream) const {
  driver.check(driver.memsetD8Async(fill.start, 0, fill.bytes, stream), "clearing a buffer");
}

void CommandList::submit(const Copy &copy, CUstream stream) const {
  driver.check(driver.memcpyDtoDAsync(copy.to, copy.from, copy.bytes, stream),
               "copying a misaligned tensor");
}

std::string CommandList::describe() const {
  std::string text;
  for (const auto &command : commands) {
    if (const auto *copy = std::get_if<Copy>(&command))
      text += fmt::format("  copy {} bytes of a misaligned tensor\n", copy->bytes);
    if (const auto *launch = std::get_if<KernelLaunch>(&command)) {
      const Kernel &kernel = context.plan.kernels[launch->step->kernel];
      bool isFallback = kernel.tier == "generic" && kernel.opKind != "rows";
      text += fmt::format("  {}: variant {} of {}, kernel {} ({}), grid {}{}{}\n",
                          launch->operation->name, launch->variant + 1,
                          launch->operation->variants.size(), kernel.name, kernel.candidate,
                          fmt::join(launch->grid, "x"),
                          kernel.explanation ? ", bucket " + kernel.explanation->bucket : "",
                          isFallback ? ", fallback to the generic tier" : "");
    }
  }
  return text;
}

} // namespace warpsmith::runtime
