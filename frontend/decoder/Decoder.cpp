// Rewrites a model whose key-value cache grows with each run to one whose cache has a fixed place.

#include "frontend/decoder/Decoder.h"

#include "frontend/Limits.h"
#include "frontend/decoder/Encoder.h"
#include "frontend/decoder/Exports.h"
#include "frontend/decoder/Rewrites.h"
#include "midend/nn/NnOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::frontend {

Decoder rewriteDecoder(Model model, const DecoderOptions &options, mlir::MLIRContext &context) {
  if (options.context < kLeastContext || options.context > kMostContext)
    throw InputError("--context takes {} to {} tokens, not {}", kLeastContext, kMostContext,
                     options.context);
  context.loadDialect<mlir::func::FuncDialect, nn::NnDialect>();
  std::optional<Model> first = model;
  if (!takeBranch(model, /*hasPast=*/true) || !takeBranch(*first, /*hasPast=*/false))
    first.reset();

  Decoder decoder;
  std::map<std::string, Shape> encoded;
  if (needsEncoder(model))
    encoded = addEncoder(decoder, model, std::move(first), options, context);
  else if (!options.dims.empty())
    throw InputError("--context fixes all sizes of a decoder, so it excludes --dim");

  Step step(std::move(model), options.context, std::move(encoded), context);
  rewriteFusedOps(step);
  rewriteMaskedAttention(step);
  step.requireCache();
  tabulatePositions(step);
  std::move(step).finish(decoder);
  return decoder;
}

} // namespace deploy::frontend
