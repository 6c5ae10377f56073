// The public documents on which a use rests when no public binary exercises it.
#pragma once

#include <span>
#include <string_view>

namespace deploy::emulator {

struct Source {
  std::string_view title;
  /// A regular expression that is found in the name of each use that the source covers.
  std::string_view pattern;
  /// Markdown: what the documents show, and what they leave open.
  std::string_view text;
};

/// The largest risk comes first. A use belongs to the first source that covers it.
std::span<const Source> sources();

} // namespace deploy::emulator
