#include "runtime/CommandList.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace warpsmith::runtime {

CommandList::CommandList(const RunContext &context) : context(context) {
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
  // The kernel decides how many are read. If a damaged plan gives too few, the next is null.
  arguments.push_back(nullptr);
  commands.emplace_back(command);
}

void CommandList::add(const Clear &clear) {
  int64_t bytes = context.bindings[clear.bytes], offset = context.bindings[clear.start.offset];
  if (bytes == 0)
    return;
  int64_t size = clear.start.buffer == BufferKind::Workspace
                     ? context.placement.planBytes
                     : context.placement.outputs[clear.start.index].bytes;
  if (bytes < 0 || offset < 0 || bytes > size - offset)
    refuse("it would clear {} bytes at offset {} of a buffer of {}", bytes, offset, size);
  commands.emplace_back(Fill{address(clear.start), static_cast<size_t>(bytes)});
}

CUdeviceptr CommandList::address(const Pointer &pointer) const {
  int64_t offset = context.bindings[pointer.offset];
  switch (pointer.buffer) {
  case BufferKind::Input:
    return context.placement.inputs[pointer.index].address(context.workspace) + offset;
  case BufferKind::Output:
    return context.placement.outputs[pointer.index].address(context.workspace) + offset;
  case BufferKind::Weight:
    return context.weights[pointer.index] + offset;
  case BufferKind::Fault:
    return context.faultRecord;
  case BufferKind::Workspace:
    break;
  }
  return context.workspace + offset;
}

void *CommandList::store(const Pointer &pointer) { return &words.emplace_back(address(pointer)); }

void *CommandList::store(const Scalar &scalar) {
  int64_t value = context.bindings[scalar.value];
  if (scalar.type == ElementType::I32 && !std::in_range<int32_t>(value))
    refuse("a 32-bit argument would be {}", value);
  // The host is little-endian, so a word also serves as its own low half.
  return &words.emplace_back(value);
}

/// A copy only moves bits, so types that the driver lacks travel as integers of their width.
static CUtensorMapDataType tensorMapType(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case ElementType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case ElementType::F32:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  case ElementType::F64:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
  case ElementType::I16:
  case ElementType::U16:
    return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case ElementType::I32:
    return CU_TENSOR_MAP_DATA_TYPE_INT32;
  case ElementType::U32:
    return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  case ElementType::I64:
    return CU_TENSOR_MAP_DATA_TYPE_INT64;
  case ElementType::U64:
    return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

static CUtensorMapSwizzle swizzleMode(int64_t bytes) {
  return bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
         : bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                       : CU_TENSOR_MAP_SWIZZLE_NONE;
}

static CUtensorMapL2promotion promotionMode(int64_t bytes) {
  return bytes == 256   ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
         : bytes == 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
         : bytes == 64  ? CU_TENSOR_MAP_L2_PROMOTION_L2_64B
                        : CU_TENSOR_MAP_L2_PROMOTION_NONE;
}

void *CommandList::store(const TensorMap &map) {
  size_t rank = map.extents.size();
  // The driver wants an array of strides even for rank 1, which has none.
  cuuint64_t extents[TensorMap::maxRank] = {}, strides[TensorMap::maxRank] = {};
  cuuint32_t box[TensorMap::maxRank] = {}, elementStrides[TensorMap::maxRank] = {1, 1, 1, 1, 1};
  for (size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = context.bindings[map.extents[axis]];
    box[axis] = map.box[axis];
    if (axis + 1 < rank)
      strides[axis] = context.bindings[map.byteStrides[axis]];
  }

  CUtensorMap *encoded = &maps.emplace_back();
  // The driver cannot describe an empty tensor, and a kernel has nothing to copy from one.
  if (std::find(extents, extents + rank, 0) != extents + rank)
    return encoded;
  CUdeviceptr base = address(map.base);
  CUresult result = context.driver.tensorMapEncodeTiled(
      encoded, tensorMapType(map.type), rank, reinterpret_cast<void *>(base), extents, strides, box,
      elementStrides, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzleMode(map.swizzleBytes),
      promotionMode(map.l2PromotionBytes), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS)
    context.driver.fail(
        result,
        fmt::format("encoding a tensor map at {:#x} with extents [{}] and byte strides [{}]", base,
                    fmt::join(extents, extents + rank, ", "),
                    fmt::join(strides, strides + rank - 1, ", ")));
  return encoded;
}

void CommandList::submit(CUstream stream) {
  for (const auto &command : commands)
    std::visit([&](const auto &each) { submit(each, stream); }, command);
}

void CommandList::submit(const KernelLaunch &launch, CUstream stream) {
  const Kernel &kernel = context.plan.kernels[launch.step->kernel];
  CUlaunchAttribute attributes[2] = {};
  CUlaunchConfig config = {.gridDimX = launch.grid[0],
                           .gridDimY = launch.grid[1],
                           .gridDimZ = launch.grid[2],
                           .blockDimX = static_cast<unsigned>(kernel.blockSize),
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .sharedMemBytes = static_cast<unsigned>(kernel.dynamicShared),
                           .hStream = stream,
                           .attrs = attributes,
                           .numAttrs = 0};
  if (kernel.clusterSize > 1) {
    CUlaunchAttribute &attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {static_cast<unsigned>(kernel.clusterSize), 1, 1};
  }
  if (launch.dependent) {
    CUlaunchAttribute &attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  if (CUresult result =
          context.driver.launchKernelEx(&config, context.kernels[launch.step->kernel],
                                        arguments.data() + launch.firstArgument, nullptr))
    context.driver.fail(
        result, fmt::format("launching kernel '{}' for '{}'", kernel.name, launch.operation->name));
}

void CommandList::submit(const Fill &fill, CUstream stream) const {
  context.driver.check(context.driver.memsetD8Async(fill.start, 0, fill.bytes, stream),
                       "clearing a buffer");
}

void CommandList::submit(const Copy &copy, CUstream stream) const {
  context.driver.check(context.driver.memcpyDtoDAsync(copy.to, copy.from, copy.bytes, stream),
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
