// RUN: deploy-opt %s --nn-fold-constants --canonicalize | FileCheck %s

// CHECK-LABEL: @inverse_transposes
// CHECK-SAME: (%[[X:.+]]: tensor
// CHECK-NEXT: return %[[X]]
func.func @inverse_transposes(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %a = nn.transpose %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %b = nn.transpose %a [2, 0, 1] : tensor<3x4x2xf32> -> tensor<2x3x4xf32>
  return %b : tensor<2x3x4xf32>
}

// CHECK-LABEL: @transpose_of_unit_axis
// CHECK-NEXT: nn.reshape %{{.+}} : tensor<12xf32> -> tensor<3x1x4xf32>
// CHECK-NEXT: return
func.func @transpose_of_unit_axis(%x: tensor<12xf32>) -> tensor<3x1x4xf32> {
  %a = nn.reshape %x : tensor<12xf32> -> tensor<1x3x4xf32>
  %b = nn.transpose %a [1, 0, 2] : tensor<1x3x4xf32> -> tensor<3x1x4xf32>
  return %b : tensor<3x1x4xf32>
}

// Elements 1, 3, 5, ... and of those the third and the sixth: 5 and 11.
// CHECK-LABEL: @slice_of_slice
// CHECK-NEXT: nn.slice %{{.+}} offsets [5] steps [6] : tensor<20xf32> -> tensor<2xf32>
func.func @slice_of_slice(%x: tensor<20xf32>) -> tensor<2xf32> {
  %a = nn.slice %x offsets [1] steps [2] : tensor<20xf32> -> tensor<9xf32>
  %b = nn.slice %a offsets [2] steps [3] : tensor<9xf32> -> tensor<2xf32>
  return %b : tensor<2xf32>
}

// Only pads of one value merge.
// CHECK-LABEL: @pads
// CHECK-NEXT: low [3] high [1] value(0.000000e+00 : f32)
// CHECK-NEXT: low [1] high [0] value(1.000000e+00 : f32)
func.func @pads(%x: tensor<2xf32>) -> tensor<7xf32> {
  %a = nn.pad %x low [1] high [0] value(0.0 : f32) : tensor<2xf32> -> tensor<3xf32>
  %b = nn.pad %a low [2] high [1] value(0.0 : f32) : tensor<3xf32> -> tensor<6xf32>
  %c = nn.pad %b low [1] high [0] value(1.0 : f32) : tensor<6xf32> -> tensor<7xf32>
  return %c : tensor<7xf32>
}

// CHECK-LABEL: @map_inputs
// CHECK-NEXT: nn.map %{{[^,]+}} : (tensor<4xi8>)
// CHECK-NEXT: ^bb0(%[[X:.+]]: i32):
// CHECK-NEXT: %[[C:.+]] = arith.constant 200 : i32
// CHECK-NEXT: %[[SQUARE:.+]] = arith.muli %[[X]], %[[X]]
// CHECK-NEXT: arith.addi %[[SQUARE]], %[[C]]
func.func @map_inputs(%x: tensor<4xi8>, %unused: tensor<4xf32>) -> tensor<4xi32> {
  %c = arith.constant dense<200> : tensor<4xui8>
  %y = nn.map %x, %unused, %c, %x
      : (tensor<4xi8>, tensor<4xf32>, tensor<4xui8>, tensor<4xi8>) -> tensor<4xi32> {
  ^bb0(%a: i32, %u: f32, %k: i32, %b: i32):
    %square = arith.muli %a, %b : i32
    %sum = arith.addi %square, %k : i32
    nn.yield %sum : i32
  }
  return %y : tensor<4xi32>
}

// The rows sum to 6 and -125.
// CHECK-LABEL: @constants
// CHECK-NEXT: arith.constant dense<{{\[\[}}6, -125]]> : tensor<1x2xi32>
// CHECK-NEXT: return
func.func @constants() -> tensor<1x2xi32> {
  %w = arith.constant dense<[[1, 2, 3], [-128, 1, 2]]> : tensor<2x3xi8>
  %t = nn.transpose %w [1, 0] : tensor<2x3xi8> -> tensor<3x2xi8>
  %s = nn.reduce sum %t axes [0] : tensor<3x2xi8> -> tensor<1x2xi32>
  return %s : tensor<1x2xi32>
}

// CHECK-LABEL: @large_broadcast_is_not_stored
// CHECK: nn.map
func.func @large_broadcast_is_not_stored() -> tensor<1000000x2xf32> {
  %c = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %y = nn.map %c : (tensor<1x2xf32>) -> tensor<1000000x2xf32> {
  ^bb0(%a: f32):
    nn.yield %a : f32
  }
  return %y : tensor<1000000x2xf32>
}
