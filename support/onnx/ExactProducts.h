// Keeps ONNX Runtime's integer products exact on every processor.
#pragma once

#include <onnx/onnx_pb.h>

namespace deploy {

/// Rewrites a model to one with the same meaning, which no kernel of ONNX Runtime gets wrong.
///
/// On x86 without VNNI, its kernels for uint8 times int8 add pairs of products in 16 bits, which
/// saturate. Those for uint8 times uint8 are exact, so 128 is added to each such int8 operand and
/// to its zero point. ONNX Runtime's own remedy, `session.x64quantprecision`, works only while it
/// optimises the graph, and in 1.24 it corrupts the heap if the zero point is left out.
///
/// A session that optimises must also set `session.disable_quant_qdq`, or it makes such products
/// out of DequantizeLinear nodes. Throws InputError.
void makeProductsExact(onnx::ModelProto &model);

} // namespace deploy
