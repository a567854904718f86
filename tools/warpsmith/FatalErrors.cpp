#include "tools/warpsmith/FatalErrors.h"

#include "support/ScratchFolder.h"
#include "support/WatchedFiles.h"

#include "llvm/Support/ErrorHandling.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <new>

namespace warpsmith::cli {
namespace {

/// Set aside at the start, since removing a folder takes memory too.
constexpr size_t reserveBytes = 4 << 20;
void *reserve = MAP_FAILED;

std::array<struct sigaction, NSIG> earlierActions;

void *mapMemory(size_t bytes) {
  return ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/// The first thread to come here ends the process, and any other waits for that.
[[noreturn]] void leave(const char *message) {
  static std::atomic<pid_t> leader;
  if (pid_t first = 0; !leader.compare_exchange_strong(first, ::gettid())) {
    while (first != ::gettid())
      ::pause();
    std::_Exit(1);
  }
  if (reserve != MAP_FAILED)
    ::munmap(reserve, reserveBytes);
  std::fprintf(stderr, "error: %s\n", message);
  ScratchFolder::removeAll();
  std::_Exit(1);
}

[[noreturn]] void leaveOutOfMemory() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    leave("out of memory");
  std::array<char, 100> message;
  std::snprintf(message.data(), message.size(),
                "out of memory: this process is limited to %lu MiB (see ulimit -v)",
                limit.rlim_cur >> 20);
  leave(message.data());
}

/// Whether there is no room for a few more stacks. That is the only sign that a crash came from a
/// stack that could not grow, or a thread that could not start.
bool isMemoryExhausted() {
  constexpr size_t room = 32 << 20;
  void *probe = mapMemory(room);
  return probe == MAP_FAILED || ::munmap(probe, room) != 0;
}

void handleCrash(int signal) {
  if (isMemoryExhausted())
    leaveOutOfMemory();
  if (std::string change = describeChangedFile(); !change.empty())
    leave(change.c_str());
  ::sigaction(signal, &earlierActions[signal], nullptr);
  std::raise(signal);
}

} // namespace

void refuseOnFatalErrors() {
  reserve = mapMemory(reserveBytes);
  std::set_new_handler(leaveOutOfMemory);
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { leaveOutOfMemory(); });

  static std::array<char, 1 << 18> signalStack;
  stack_t stack{.ss_sp = signalStack.data(), .ss_size = signalStack.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = handleCrash;
  action.sa_flags = SA_ONSTACK;
  for (int signal : {SIGABRT, SIGBUS, SIGSEGV})
    ::sigaction(signal, &action, &earlierActions[signal]);
}

} // namespace warpsmith::cli
