// A bundle's report.html: one page, which needs no network, on what the compiler decided.
#pragma once

#include "runtime/check/CheckResult.h"

namespace deploy {

namespace backend {
struct Binaries;
}

using bundle::kReportFile;

/// `design` has a step for each of the manifest's NPU steps, in order.
std::string writeReport(const bundle::Manifest &manifest, const backend::Binaries &design);

/// Shows a check in the bundle's report, in place of any earlier one, and renews the report's
/// digest in the manifest. Returns false, and changes nothing, if the bundle cannot be written or
/// its report is damaged or from before checks were shown.
bool addCheckToReport(const std::filesystem::path &bundle, const runtime::CheckResult &result);

/// The data that the page is drawn from. A number that is not finite is the string "NaN",
/// "Infinity" or "-Infinity".
std::string designToJson(const bundle::Manifest &manifest, const backend::Binaries &design);
std::string checkToJson(const runtime::CheckResult &result);

} // namespace deploy
