// One line on a terminal that says what a command is doing.
#include "runtime/cli/StatusLine.h"

#include <algorithm>
#include <cstdlib>
#include <format>
#include <iostream>

#include <sys/ioctl.h>
#include <unistd.h>

namespace deploy::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr size_t kBarWidth = 20;
constexpr size_t kUsualWidth = 80;

bool canEraseLines() {
  const char *terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) && !(terminal && std::string_view(terminal) == "dumb");
}

size_t terminalWidth() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col
                                                                          : kUsualWidth;
}

} // namespace

StatusLine::StatusLine(bool isWanted) : isVisible(isWanted && canEraseLines()) {}

StatusLine::~StatusLine() {
  if (!shown.empty())
    std::cerr << kEraseLine;
}

void StatusLine::show(std::string_view activity, std::optional<double> fraction) {
  if (!isVisible)
    return;
  std::string line = std::format("{}...", activity);
  if (fraction) {
    double done = std::clamp(*fraction, 0.0, 1.0);
    line = std::format("[{:{}}] {:3.0f}% {}", std::string(size_t(done * kBarWidth), '#'), kBarWidth,
                       100 * done, activity);
  }
  // A line that wraps could not be erased.
  line.resize(std::min(line.size(), terminalWidth() - 1));
  if (line != shown)
    std::cerr << std::string(kEraseLine) + line;
  shown = std::move(line);
}

} // namespace deploy::cli
