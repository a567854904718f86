#include "compiler/tuning/Supervisor.h"

#include "support/Error.h"
#include "support/ScratchFolder.h"

#include "llvm/ADT/ScopeExit.h"

#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

namespace warpsmith::tuning {

/// Shared memory, which the parent can still read after the child dies.
struct Watch::Shared {
  using Text = std::array<char, 1 << 14>;
  Text suspect, message;
};

template <size_t size>
static void write(std::array<char, size> &text, std::string_view value) {
  text[value.copy(text.data(), size - 1)] = 0;
}

static void setAlarm(double seconds) {
  double whole, fraction = std::modf(seconds, &whole);
  itimerval timer{.it_value = {time_t(whole), suseconds_t(fraction * 1e6)}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void Watch::guard(const std::string &suspect, double seconds, const std::function<void()> &work) {
  write(shared->suspect, suspect);
  setAlarm(seconds);
  llvm::scope_exit acquit([&] {
    setAlarm(0);
    write(shared->suspect, "");
  });
  work();
}

void Watch::abandon(const std::string &cause) {
  write(shared->message, cause);
  _exit(EXIT_FAILURE);
}

static std::string describeDeath(int signal) {
  return signal == SIGALRM ? "it had not finished when the --timeout passed"
                           : fmt::format("the process died of {}", strsignal(signal));
}

void supervise(const std::function<void(Watch &)> &work) {
  void *memory = mmap(nullptr, sizeof(Watch::Shared), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
  llvm::scope_exit unmap([&] { munmap(memory, sizeof(Watch::Shared)); });
  Watch watch;
  while (true) {
    watch.shared = new (memory) Watch::Shared{};
    std::fflush(nullptr);
    pid_t child = fork();
    if (child == 0) {
      // Restart the thread that handles interrupts, since fork does not copy it.
      ScratchFolder::removeAllOnInterrupt();
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      try {
        work(watch);
      } catch (const std::exception &error) {
        watch.abandon(error.what());
      }
      std::fflush(nullptr);
      _exit(EXIT_SUCCESS);
    }

    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
      refuse("cannot run the tuner's process: {}", std::strerror(errno));
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS)
      return;
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    std::string cause = signal ? describeDeath(signal) : watch.shared->message.data();
    if (cause.empty())
      cause = fmt::format("the tuner's process ended with status {}", WEXITSTATUS(status));
    std::string suspect = watch.shared->suspect.data();
    bool isFromOutside = signal == SIGINT || signal == SIGTERM || signal == SIGKILL ||
                         signal == SIGHUP || signal == SIGPIPE;
    if (suspect.empty() || isFromOutside || !watch.faults.emplace(suspect, cause).second)
      refuse("{}", cause);
  }
}

} // namespace warpsmith::tuning
