// What a decoder's bundle holds beside its steps.
#pragma once

#include "compiler/Compile.h"
#include "compiler/Draft.h"
#include "frontend/decoder/Decoder.h"

namespace deploy {

/// Throws InputError for an option that means nothing beside a context.
void checkDecoderOptions(const CompileOptions &options);

/// Marks the draft as a decoder's, and adds the tokenizer and the settings that lie beside the
/// model. Throws InputError if a step needs more than a Generator can give it.
void describeDecoder(Draft &draft, const frontend::Decoder &decoder, int64_t context,
                     const std::filesystem::path &model);

} // namespace deploy
