// Keeps what was compiled, under a digest of everything that decides it. This is not public API.
//
// An entry is a bundle or a note. Any number of processes may use the folder at once. One that is
// damaged counts as absent.
#pragma once

#include "bundle/Bundle.h"

namespace deploy::bundle::cache {

/// Under $DEPLOY_CACHE_DIR, else ~/.cache/deploy-compile.
std::filesystem::path folder();

/// A key is 64 hexadecimal digits. The bundle is in memory, and has been verified.
std::optional<Bundle> load(const std::string &key);
std::optional<std::string> loadNote(const std::string &key);

/// These also remove the entries that were used longest ago, down to $DEPLOY_CACHE_MB. They return
/// what the user should be warned of, if anything.
std::string store(const std::string &key, const Bundle &bundle);
std::string storeNote(const std::string &key, std::string_view text);

/// Removes every entry, and what killed processes left of theirs. Other files stay.
void clear();

} // namespace deploy::bundle::cache
