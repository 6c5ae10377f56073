// The check of a decoder's bundle: a prompt and then single tokens, against the whole text at once.
#pragma once

#include "compiler/accuracy/Accuracy.h"
#include "compiler/accuracy/ProgressSpan.h"

namespace deploy {

/// The text is the given `input_ids`, and with an encoder the given `decoder_input_ids`. Otherwise
/// it is a random prompt, and what the bundle continues that with. Throws as `check` does.
runtime::CheckResult checkDecoder(const ModelSource &source, const bundle::Bundle &bundle,
                                  const runtime::CheckOptions &options, const ProgressSpan &job);

} // namespace deploy
