// The records in which a model's kernels report a failed check, and who is told of each.
// docs/reference/c-api.md states the rules.

#pragma once

#include "runtime/Device.h"
#include "runtime/Manifest.h"

#include <mutex>

namespace warpsmith::runtime {

/// A run's kernels found a value that the model cannot take. The device is unharmed.
class FaultError : public Error {
public:
  using Error::Error;
};

/// Each thread has a record for each stream that it runs on, so no other call can consume its
/// fault. Any thread can replay a graph on any stream, so all graphs share one record, whose fault
/// is reported to every thread.
class Faults {
public:
  /// The device and the checks must outlive this.
  Faults(const Device &device, std::span<const Check> checks);

  /// The record for a run that this thread now queues on `stream`. The context must be current.
  CUdeviceptr recordFor(CUstream stream);
  /// Throws a fault that has happened on `stream`, or in a run of this thread's on any stream.
  void raise(CUstream stream);
  /// Throws a fault of `stream`, for which this thread has just waited.
  void raiseAfterWait(CUstream stream);

private:
  struct alignas(16) Record {
    int64_t check, value;
  };
  struct Caller {
    pid_t thread;
    CUstream stream;
    auto operator<=>(const Caller &) const = default;
  };
  struct Lease {
    size_t record;
    /// A caller other than the holder has been told of the fault that is in the record.
    bool isShown = false;
  };

  static Caller callerOn(CUstream stream);
  size_t lease(Caller caller);
  bool isSet(size_t record) const;
  std::string describe(size_t record) const;
  std::string take(size_t record);
  void raise(Caller caller, bool hasWaited);
  void raiseForGraphs(pid_t thread);

  const Device &device;
  std::span<const Check> checks;
  std::shared_ptr<Record[]> records;
  CUdeviceptr recordsOnDevice = 0;

  std::mutex mutex;
  std::map<Caller, Lease> leases;
  std::vector<size_t> unused;
  /// The latest fault in the shared record, and the threads that have yet to be told of it.
  std::string sharedFault;
  std::set<pid_t> untold;
};

} // namespace warpsmith::runtime
