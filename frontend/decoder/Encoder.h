// Joins an encoder to the part of its decoder that is computed once from its result.
#pragma once

#include "frontend/decoder/Decoder.h"

namespace deploy::frontend {

/// Whether a decoder has inputs that come from an encoder.
bool needsEncoder(const Model &decoder);

/// Sets the encoder's part of `decoder`, and returns the shapes of the inputs of `withPast` that
/// come from it. `first` is the decoder of the first step, if the same file held it.
std::map<std::string, Shape> addEncoder(Decoder &decoder, const Model &withPast,
                                        std::optional<Model> first, const DecoderOptions &options,
                                        mlir::MLIRContext &context);

} // namespace deploy::frontend
