// What the two commands share: how they read flags, and how they end.
#pragma once

#include "runtime/check/Compare.h"
#include "support/Error.h"

#include <CLI/CLI.hpp>

namespace deploy::cli {

/// Gives a command its usage, --version, and a --help that ends with the examples.
void describeCommand(CLI::App &app, const char *usage, const char *examples);

/// Adds a flag for each limit, and returns the flags.
std::vector<CLI::Option *> addToleranceOptions(CLI::App &app, runtime::Tolerance &tolerance);

/// False if --help or --version was all there was to do. Throws InputError, which suggests a flag
/// for a mistyped one, and gives `hintForSpare` for an argument too many.
bool parseArguments(CLI::App &app, int argc, char **argv, std::string_view hintForSpare);

/// Runs a command, and turns what it throws into a message and an exit status.
int runMain(std::string_view program, const std::function<ExitStatus()> &command);

} // namespace deploy::cli
