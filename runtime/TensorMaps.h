// Has the driver encode the tensor maps of a run.

#pragma once

#include "runtime/Bindings.h"
#include "runtime/Device.h"

namespace warpsmith::runtime {

/// `base` is the address of `map.base`, in a buffer of `bufferBytes`. The device's context must be
/// current. The map is all zeros if the tensor is empty, or no window fits in it.
CUtensorMap encodeTensorMap(const Device &device, const TensorMap &map, const Bindings &bindings,
                            CUdeviceptr base, int64_t bufferBytes);

} // namespace warpsmith::runtime
