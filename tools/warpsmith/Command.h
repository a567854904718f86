// Declares a subcommand's arguments. CLI11 does the parsing; this facade keeps its header, which
// takes longer to compile than any command, in one file.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
} // namespace CLI

namespace warpsmith::cli {

class Command {
public:
  explicit Command(CLI::App &app) : app(&app) {}

  Command subcommand(const std::string &name, const std::string &help);
  /// Makes this command a group: one of its subcommands must be given.
  Command &requireSubcommand();

  /// `name` is `MODEL` for a positional argument, or `-o,--output` for an option. T is a string,
  /// int64_t or double, or a vector of strings for an argument that repeats.
  template <typename T>
  Command &optional(const std::string &name, T &value, const std::string &help);
  template <typename T>
  Command &required(const std::string &name, T &value, const std::string &help);
  Command &choice(const std::string &name, std::string &value,
                  const std::vector<std::string> &choices, const std::string &help);
  Command &flag(const std::string &name, bool &value, const std::string &help);

  /// `body` runs after parsing. It refuses (exit 1) by throwing `Error`.
  void action(std::function<void()> body);

private:
  CLI::App *app;
};

/// Thrown by a command whose arguments parse but make no sense together (exit 2).
struct UsageError {
  std::string message;
};

/// Parses the command line against the commands that `declare` adds, and returns the exit status.
int runCommandLine(int argc, char **argv, void (*declare)(Command));

} // namespace warpsmith::cli
