// Rewrites a model whose key-value cache grows with each run to one whose cache has a fixed place.
//
// A *step* takes `input_ids` [1, T] and `past_length`, the number of tokens before them. Each
// attention over a cache becomes one op (rules/Decoding.h), and whatever else depends on a token's
// position is looked up in a table.
#pragma once

#include "frontend/Inputs.h"

#include "mlir/IR/MLIRContext.h"

namespace deploy::frontend {

/// A model at one set of shapes.
struct Instance {
  InputShapes shapes;
  /// The inputs that are constants in it.
  std::map<std::string, Tensor> frozen;
};

struct Decoder {
  /// Its first output is the logits, and the others are the caches.
  Model step;
  /// For each number of tokens that a step can take, from 1 up.
  std::vector<Instance> pieces;
  /// An encoder, joined to what makes keys and values of its result.
  std::optional<Model> encoder;
  Instance encoding;
  /// What stays on the device: each input of the step, with the output that fills it. That is the
  /// step's for a cache, and the encoder's for the rest.
  std::map<std::string, std::string> state;
};

struct DecoderOptions {
  int64_t context = 0;
  /// Of the model, beside which its encoder is looked for.
  std::filesystem::path path;
  /// Only the encoder has sizes that are the user's to fix.
  std::map<std::string, std::vector<int64_t>> dims;
};

/// Throws InputError, which says what was looked for.
Decoder rewriteDecoder(Model model, const DecoderOptions &options, mlir::MLIRContext &context);

} // namespace deploy::frontend
