// The `kernel` dialect: declarations of the routines that a core's script can call.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "midend/kernel/KernelDialect.h.inc"
#include "midend/kernel/KernelEnums.h.inc"

namespace deploy::kernel {

/// A map has at most this many inputs: a core has eight pointer registers, and the result and
/// the script take one each.
constexpr unsigned kMaxMapInputs = 6;

struct MapInput {
  Storage storage = Storage::BF16;
  /// One value for each (d0, d1), rather than values along lanes.
  bool isScalar = false;

  bool operator==(const MapInput &) const = default;
};

/// What a kernel.pack writes of each value.
enum class PackedParts : uint8_t { High, Low, Both };

constexpr bool isFloat(Storage storage) {
  return storage == Storage::BF16 || storage == Storage::F32;
}

constexpr int64_t elementBytes(Storage storage) {
  if (storage == Storage::I8 || storage == Storage::U8)
    return 1;
  return storage == Storage::BF16 ? 2 : 4;
}

/// The type, f32 or i32, that a map's body sees for an element of `storage`.
mlir::Type widenedType(mlir::MLIRContext *context, Storage storage);

} // namespace deploy::kernel

namespace deploy::kernel {
struct CodedProduct;
} // namespace deploy::kernel

#define GET_OP_CLASSES
#include "midend/kernel/KernelOps.h.inc"
