// The rewrites that make a step of a decoder, in the order in which they run.
#pragma once

#include "frontend/decoder/Step.h"

namespace deploy::frontend {

/// GroupQueryAttention, and a RotaryEmbedding that looks its positions up.
void rewriteFusedOps(Step &step);

/// Attention whose mask is a tensor: the standard's op, or products and a Softmax.
void rewriteMaskedAttention(Step &step);

/// Replaces each value that depends on the tokens' positions alone by a look-up in a table.
void tabulatePositions(Step &step);

} // namespace deploy::frontend
