// The kernel as its author built it, on a device.

#pragma once

#include "compiler/description/Invocation.h"
#include "compiler/retarget/KernelCode.h"
#include "runtime/Device.h"
#include "support/HostTensor.h"

#include <deque>

namespace warpsmith::retarget {

class Original {
public:
  Original(const KernelCode &code, const description::Invocation &invocation,
           const runtime::Device &device);

  /// Tensors are dense on the host, and strided as described on the device.
  std::vector<HostTensor> run(std::span<const HostTensor> inputs);
  /// Queues it again, on the inputs of the last run.
  void launch(CUstream stream) const;

  /// Whether the device runs a cubin's translation, because it cannot load the cubin.
  const bool isTranslated;

private:
  const KernelCode &code;
  const description::Invocation &invocation;
  const runtime::Device &device;
  std::shared_ptr<CUmod_st> module;
  CUfunction function = nullptr;
  CUlaunchConfig config;
  std::deque<runtime::DeviceBuffer> buffers;
  std::vector<uint64_t> addresses;
};

} // namespace warpsmith::retarget
