#include "tools/warpsmith/Command.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace warpsmith::cli {

template <typename T>
static CLI::Option *addOption(CLI::App &app, const std::string &name, T &value,
                              const std::string &help) {
  CLI::Option *option = app.add_option(name, value, help);
  // A repeated option takes one value each time, so that it cannot swallow a positional.
  if (name.starts_with('-'))
    option->allow_extra_args(false);
  return option;
}

Command Command::subcommand(const std::string &name, const std::string &help) {
  return Command(*app->add_subcommand(name, help));
}

Command &Command::requireSubcommand() {
  app->require_subcommand(1);
  return *this;
}

template <typename T>
Command &Command::optional(const std::string &name, T &value, const std::string &help) {
  addOption(*app, name, value, help);
  return *this;
}

template <typename T>
Command &Command::required(const std::string &name, T &value, const std::string &help) {
  addOption(*app, name, value, help)->required();
  return *this;
}

using Text = const std::string &;
template Command &Command::optional(Text, std::string &, Text);
template Command &Command::optional(Text, std::vector<std::string> &, Text);
template Command &Command::optional(Text, int64_t &, Text);
template Command &Command::optional(Text, double &, Text);
template Command &Command::required(Text, std::string &, Text);
template Command &Command::required(Text, std::vector<std::string> &, Text);

Command &Command::choice(const std::string &name, std::string &value,
                         const std::vector<std::string> &choices, const std::string &help) {
  addOption(*app, name, value, help)->check(CLI::IsMember(choices));
  return *this;
}

Command &Command::flag(const std::string &name, bool &value, const std::string &help) {
  app->add_flag(name, value, help);
  return *this;
}

void Command::action(std::function<void()> body) { app->callback(std::move(body)); }

int runCommandLine(int argc, char **argv, void (*declare)(Command)) {
  constexpr int refused = 1, wrongUsage = 2;
  CLI::App app("Compiles model graphs to GPU kernels ahead of time.", "warpsmith");
  app.set_version_flag("--version", "warpsmith " WARPSMITH_VERSION);
  declare(Command(app).requireSubcommand());
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    if (error.get_exit_code() != 0 && app.get_subcommands().empty()) {
      if (argc > 1)
        std::cerr << "error: '" << argv[1] << "' is not a command\n";
      std::cerr << app.help();
      return wrongUsage;
    }
    return app.exit(error) == 0 ? 0 : wrongUsage;
  } catch (const UsageError &error) {
    std::cerr << "error: " << error.message << '\n';
    return wrongUsage;
  } catch (const std::bad_alloc &) {
    std::cerr << "error: out of memory\n";
    return refused;
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return refused;
  }
  return 0;
}

} // namespace warpsmith::cli
