// Pairs of an input and an output that stay on the device between runs, such as a key-value cache.
#pragma once

#include "bundle/Manifest.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy {

/// The name of each input, with that of its output.
using StatePairs = std::map<std::string, std::string>;

/// Marks the pairs in the functions of `module`, which are the variants' NPU steps in order. Throws
/// InputError unless one step alone reads each input and computes its output.
void markState(mlir::ModuleOp module, const std::vector<bundle::Variant> &variants,
               const StatePairs &pairs);

/// The same for a decoder, whose variants may have only one of a pair, or neither.
void markDecoderState(mlir::ModuleOp module, const std::vector<bundle::Variant> &variants,
                      const StatePairs &pairs);

/// Takes the pairs out of what the host feeds and reads, once the steps have their bindings.
void hideState(std::vector<bundle::Variant> &variants, const StatePairs &pairs);

/// `input=output` for each pair, as on the command line.
std::vector<std::string> describeState(const StatePairs &pairs);

} // namespace deploy
