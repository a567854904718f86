// Every entry point that MockDriver.cpp does not define exists, does nothing and succeeds.

#include "runtime/Driver.h"

// The oldest driver that Warpsmith accepts has only this name.
#undef cuEventElapsedTime

#define QUOTE(function) #function
#define DEFINE_DEFAULT(member, function)                                                           \
  [[gnu::weak]] CUresult member##Default() asm(QUOTE(function));                                   \
  CUresult member##Default() { return CUDA_SUCCESS; }

WARPSMITH_DRIVER_ENTRIES(DEFINE_DEFAULT)
WARPSMITH_CAPTURE_ENTRIES(DEFINE_DEFAULT)
DEFINE_DEFAULT(graphAddDependencies, cuGraphAddDependencies_v2)
