// A bundle as one string of bytes, for a file that holds it among other things.
#pragma once

#include "bundle/Bundle.h"

namespace deploy::bundle {

/// A header, the digest of all that follows, and then each file's name and contents, each after its
/// length. It leaves out what no run reads: the host code and the report.
std::string archive(const Bundle &bundle);

/// Throws InputError if the bytes are damaged or are no archive.
Bundle unarchive(std::string_view bytes);

} // namespace deploy::bundle
