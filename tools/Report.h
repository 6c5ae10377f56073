// A bundle's report.html: one page, which needs no network, on what the compiler decided.
#pragma once

#include "bundle/Manifest.h"

namespace deploy {

constexpr const char *kReportFile = "report.html";

std::string writeReport(const bundle::Manifest &manifest);

} // namespace deploy
