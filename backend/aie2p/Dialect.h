// The aie2p dialect. Aie2p.td describes its ops, and Builder.h is the easy way to create them.
#pragma once

#include "backend/aie2p/Signature.h"
#include "xdna/isa/Instruction.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace deploy::aie2p {

bool isRegister(mlir::Type type, llvm::StringRef name);

} // namespace deploy::aie2p

#include "backend/aie2p/Aie2pDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "backend/aie2p/Aie2pTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "backend/aie2p/Aie2pAttrs.h.inc"
#define GET_OP_CLASSES
#include "backend/aie2p/Aie2pOps.h.inc"

namespace deploy::aie2p {

inline RegisterType typeOf(mlir::Value value) { return mlir::cast<RegisterType>(value.getType()); }

} // namespace deploy::aie2p
