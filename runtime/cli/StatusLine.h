// One line on a terminal that says what a command is doing.
#pragma once

#include <optional>
#include <string>

namespace deploy::cli {

/// It lies on the standard error, and shows only if that is a terminal. Destruction erases it, so
/// end its scope before printing.
class StatusLine {
public:
  explicit StatusLine(bool isWanted);
  StatusLine(const StatusLine &) = delete;
  StatusLine &operator=(const StatusLine &) = delete;
  ~StatusLine();

  /// With a fraction, from 0 to 1, it has a bar.
  void show(std::string_view activity, std::optional<double> fraction = std::nullopt);

private:
  bool isVisible;
  std::string shown;
};

/// Returns what `action` does, with `activity` on the status line meanwhile.
template <typename Action>
auto whileShowing(std::string_view activity, bool isWanted, Action action) {
  StatusLine line(isWanted);
  line.show(activity);
  return action();
}

} // namespace deploy::cli
