#include "runtime/Faults.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <filesystem>
#include <utility>

namespace warpsmith::runtime {

constexpr size_t recordCount = 1024, sharedRecord = 0;

static pid_t thisThread() {
  static thread_local const pid_t id = syscall(SYS_gettid);
  return id;
}

/// Empty where /proc is not mounted.
static std::set<pid_t> liveThreads() {
  std::set<pid_t> threads;
  std::error_code ignored;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/task", ignored))
    threads.insert(std::stoi(entry.path().filename()));
  return threads;
}

/// Prints a value that is exactly an f32 with only the digits that an f32 needs.
static std::string printReal(int64_t bits) {
  auto value = std::bit_cast<double>(bits);
  auto narrow = static_cast<float>(value);
  return narrow == value ? fmt::to_string(narrow) : fmt::to_string(value);
}

Faults::Faults(const Device &device, std::span<const Check> checks)
    : device(device), checks(checks) {
  constexpr std::string_view action = "allocating the records of faults";
  const Driver &driver = device.driver;
  Device::Scope scope(device);
  Device::BesideCaptures beside(device);
  void *memory;
  driver.check(
      driver.memHostAlloc(&memory, recordCount * sizeof(Record), CU_MEMHOSTALLOC_DEVICEMAP),
      action);
  records = std::static_pointer_cast<Record[]>(device.own(memory, driver.memFreeHost));
  std::fill_n(records.get(), recordCount, Record{});
  driver.check(driver.memHostGetDevicePointer(&recordsOnDevice, memory, 0), action);
  for (size_t record = recordCount - 1; record != sharedRecord; --record)
    unused.push_back(record);
}

Faults::Caller Faults::callerOn(CUstream stream) {
  return {thisThread(), stream == CU_STREAM_LEGACY ? nullptr : stream};
}

CUdeviceptr Faults::recordFor(CUstream stream) {
  size_t record = device.isCapturing(stream) ? sharedRecord : lease(callerOn(stream));
  return recordsOnDevice + record * sizeof(Record);
}

/// The caller's record. It is held until the caller waits for the stream, as kernels may write it.
size_t Faults::lease(Caller caller) {
  std::lock_guard lock(mutex);
  if (auto held = leases.find(caller); held != leases.end())
    return held->second.record;
  if (!unused.empty()) {
    size_t record = leases.emplace(caller, Lease{unused.back()}).first->second.record;
    unused.pop_back();
    return record;
  }
  // Reuse the record of a thread that ended without waiting, if it is for the same stream.
  std::set<pid_t> live = liveThreads();
  for (auto [holder, held] : leases)
    if (holder.stream == caller.stream && !live.empty() && !live.contains(holder.thread) &&
        !isSet(held.record)) {
      leases.erase(holder);
      return leases.emplace(caller, held).first->second.record;
    }
  return sharedRecord;
}

bool Faults::isSet(size_t record) const { return std::atomic_ref(records[record].check) != 0; }

std::string Faults::describe(size_t record) const {
  std::atomic_ref check(records[record].check), value(records[record].value);
  Record seen;
  // Reread until the check is stable, since several GPU threads may each write the whole record.
  do
    seen = {check, value};
  while (seen.check != check);
  if (seen.check < 1 || seen.check > std::ssize(checks))
    return fmt::format("a kernel failed check {}, which the manifest does not list", seen.check);
  const Check &failed = checks[seen.check - 1];
  return failed.before + (failed.isFloat ? printReal(seen.value) : std::to_string(seen.value)) +
         failed.after;
}

std::string Faults::take(size_t record) {
  std::string message = describe(record);
  std::atomic_ref(records[record].check) = 0;
  return message;
}

void Faults::raise(CUstream stream) { raise(callerOn(stream), /*hasWaited=*/false); }
void Faults::raiseAfterWait(CUstream stream) { raise(callerOn(stream), /*hasWaited=*/true); }

void Faults::raise(Caller caller, bool hasWaited) {
  std::lock_guard lock(mutex);
  if (auto own = leases.find(caller); own != leases.end()) {
    size_t record = own->second.record;
    own->second.isShown = false;
    if (hasWaited) {
      unused.push_back(record);
      leases.erase(own);
    }
    if (isSet(record))
      throw FaultError(take(record));
  }
  // Also report other callers' faults, since they may never call again. They stay set for them.
  for (auto &[holder, held] : leases) {
    bool isSameStream = holder.stream == caller.stream && caller.stream != CU_STREAM_PER_THREAD;
    bool isSameThread = holder.thread == caller.thread;
    bool isVisible = isSameThread ? holder != caller && !hasWaited : isSameStream;
    if (isVisible && isSet(held.record) && !std::exchange(held.isShown, true))
      throw FaultError(fmt::format("{} (in a run {})", describe(held.record),
                                   isSameThread ? "on another stream" : "of another thread"));
  }
  raiseForGraphs(caller.thread);
}

/// Reports a graph's fault once to each thread that was alive when the fault was found.
void Faults::raiseForGraphs(pid_t thread) {
  if (isSet(sharedRecord)) {
    sharedFault = take(sharedRecord) + " (in a replayed CUDA graph, on any thread or stream)";
    untold = liveThreads();
    untold.insert(thread);
  }
  if (untold.erase(thread))
    throw FaultError(sharedFault);
}

} // namespace warpsmith::runtime
