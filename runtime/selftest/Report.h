// What the self-test tells its user, and the file that it asks them to send.
#pragma once

#include "runtime/selftest/SelfTest.h"

#include <filesystem>
#include <iosfwd>

namespace deploy::selftest {

/// Climbs the ladder, prints a line for each rung and a verdict, and writes the report. That is
/// written before each rung too, since a hang can take the machine with it.
ExitStatus runSelfTest(runtime::Driver &driver, const std::filesystem::path &report,
                       std::ostream &out);

} // namespace deploy::selftest
