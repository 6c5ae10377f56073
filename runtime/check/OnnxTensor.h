// ONNX's TensorProto as a Tensor.
#pragma once

#include "runtime/Tensor.h"

#include <onnx/onnx_pb.h>

namespace deploy::runtime {

/// Throws InputError for an unsupported type, external data or data of the wrong length.
Tensor tensorFromProto(const onnx::TensorProto &proto);

} // namespace deploy::runtime
