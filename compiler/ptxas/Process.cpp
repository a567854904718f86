#include "compiler/ptxas/Process.h"

#include "support/Error.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace warpsmith::ptxas {

/// Returns 0 or an errno value.
static int spawn(std::vector<std::string> &arguments, int output, pid_t &child) {
  std::vector<char *> argv;
  for (std::string &argument : arguments)
    argv.push_back(argument.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

static std::string readToEnd(int descriptor) {
  std::string text;
  char buffer[4096];
  ssize_t count = 0;
  while ((count = TEMP_FAILURE_RETRY(read(descriptor, buffer, sizeof buffer))) > 0)
    text.append(buffer, count);
  return text;
}

ProcessResult runProcess(std::vector<std::string> arguments) {
  const std::string &program = arguments.front();
  // Close-on-exec, or a child of another thread would hold this pipe open.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    refuse("cannot run {}: {}", program, std::strerror(errno));
  pid_t child = 0;
  int error = spawn(arguments, ends[1], child);
  close(ends[1]);
  std::string output = readToEnd(ends[0]);
  close(ends[0]);
  if (error != 0)
    refuse("cannot run {}: {}", program, std::strerror(error));

  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
    refuse("cannot wait for {}: {}", program, std::strerror(errno));
  if (WIFSIGNALED(status))
    refuse("{} was killed by signal {} ({}){}", program, WTERMSIG(status),
           strsignal(WTERMSIG(status)),
           WTERMSIG(status) == SIGKILL ? "; the machine may be out of memory" : "");
  return {WEXITSTATUS(status), std::move(output)};
}

} // namespace warpsmith::ptxas
