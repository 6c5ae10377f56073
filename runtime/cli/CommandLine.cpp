// What the two commands share: how they read flags, and how they end.
#include "runtime/cli/CommandLine.h"

#include "support/Suggest.h"

#include <cmath>
#include <csignal>
#include <iostream>
#include <ranges>

namespace deploy::cli {
namespace {

constexpr const char *kExitStatuses =
    "Exit status: 0 success, 1 outputs differ, 2 bad usage or input, 3 device or emulator fault,\n"
    "4 internal error.";

/// Unlike CLI::NonNegativeNumber it refuses NaN, with which every comparison would pass.
std::string refuseBadLimit(const std::string &text) {
  double limit = NAN;
  return CLI::detail::lexical_cast(text, limit) && limit >= 0
             ? ""
             : quote(text) + " is not a number of 0 or more";
}

[[noreturn]] void refuseFlag(const CLI::App &app, std::string_view argument) {
  std::string_view typed = argument.substr(0, argument.find('='));
  typed.remove_prefix(std::min(typed.find_first_not_of('-'), typed.size()));
  std::vector<std::string> names;
  for (const CLI::Option *option : app.get_options())
    std::ranges::copy(option->get_lnames(), std::back_inserter(names));
  std::optional<std::string> nearest = nearestName(typed, names);
  throw InputError("there is no option {}; {}", quote(argument),
                   nearest ? "did you mean --" + *nearest + "?"
                           : "see " + app.get_name() + " --help");
}

void refuseMistypedFlags(const CLI::App &app) {
  for (const std::string &argument : app.remaining())
    if (argument.starts_with('-') && argument != "--")
      refuseFlag(app, argument);
}

} // namespace

void describeCommand(CLI::App &app, const char *usage, const char *examples) {
  app.usage(usage)->footer(std::format("Examples:\n{}\n\n{}", examples, kExitStatuses));
  app.set_version_flag("--version", app.get_name() + " " DEPLOY_VERSION);
  app.get_formatter()->enable_footer_formatting(false);
}

std::vector<CLI::Option *> addToleranceOptions(CLI::App &app, runtime::Tolerance &tolerance) {
  auto add = [&](const char *flag, auto &limit, const std::string &help) {
    return app.add_option(flag, limit, help)
        ->check(refuseBadLimit)
        ->group("Tolerances")
        ->option_text("X");
  };
  auto addWithDefault = [&](const char *flag, double &limit, const char *help) {
    return add(flag, limit, std::format("{} (default {})", help, limit));
  };
  return {addWithDefault("--tolerance", tolerance.relativeL2,
                         "An output's relative L2 error, as a fraction"),
          addWithDefault("--channel-tolerance", tolerance.channelL2,
                         "The error of a channel at its own scale"),
          addWithDefault("--integer-tolerance", tolerance.integerMismatch,
                         "The share of integers that differ"),
          add("--max-error", tolerance.largestError,
              "The largest error of one float, in the output's own unit (default: no limit)")};
}

bool parseArguments(CLI::App &app, int argc, char **argv, std::string_view hintForSpare) {
  try {
    app.allow_extras()->parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError &error) {
    // A mistyped flag is often the reason why another lacks what it needs.
    refuseMistypedFlags(app);
    throw InputError("{}; see {} --help", printable(error.what()), app.get_name());
  }
  refuseMistypedFlags(app);
  for (const std::string &argument : app.remaining())
    if (argument != "--")
      throw InputError("{} is one argument too many; {}", quote(argument), hintForSpare);
  return true;
}

int runMain(std::string_view program, const std::function<ExitStatus()> &command) {
  auto fail = [&](std::string_view message, ExitStatus status) {
    // Paths, and the messages of libraries, hold whatever a file put there.
    std::cerr << program << ": error: ";
    for (auto line : std::views::split(message, '\n'))
      std::cerr << printable({line.begin(), line.end()}) << "\n";
    return status;
  };
  // A write beyond `ulimit -f` then fails as one to a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    ExitStatus status = command();
    if (!std::cout.flush())
      throw InputError("cannot write the standard output; is the disk full?");
    return status;
  } catch (const Error &error) {
    return fail(error.what(), error.exitStatus());
  } catch (const std::bad_alloc &) {
    return fail("there is not enough memory", kBadInput);
  } catch (const std::system_error &error) {
    return fail(error.what(), kBadInput);
  } catch (const std::exception &error) {
    return fail(
        InternalError("{}\nPlease report this, with the command and its files.", error.what())
            .what(),
        kInternalError);
  }
}

} // namespace deploy::cli
