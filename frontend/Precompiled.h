// The frontend's precompiled header: ONNX's protocol buffers, and the part of MLIR that it uses.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/Pass/PassManager.h"
#include "onnx/defs/schema.h"
#include "onnx/onnx_pb.h"

#include <deque>
#include <filesystem>
#include <format>
#include <map>
#include <set>
