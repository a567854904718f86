// Has the driver encode the tensor maps of a run.

#pragma once

#include "runtime/Bindings.h"
#include "runtime/Device.h"

namespace warpsmith::runtime {

/// `base` is the address of `map.base`, in a buffer of `bufferBytes`. The device's context must be
/// current. The map of an empty tensor is all zeros.
CUtensorMap encodeTensorMap(const Device &device, const TensorMap &map, const Bindings &bindings,
                            CUdeviceptr base, int64_t bufferBytes);

} // namespace warpsmith::runtime
