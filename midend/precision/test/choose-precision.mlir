// RUN: deploy-opt %s --split-input-file --array-form-layers --array-fuse-layers \
// RUN:   --array-choose-precision --verify-diagnostics | FileCheck %s

// One product is within the target as it is.
// CHECK-LABEL: func.func @one_product() {
// CHECK-NOT: split
func.func @one_product(%x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = nn.matmul %x, %w : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}

// -----

// The samples lie near 300, which is then taken off. Only that input needs its bits.
// CHECK-LABEL: func.func @offset() {
// CHECK-NEXT: array.tensor inputs wide
// CHECK: array.tensor inputs :
func.func @offset(%x: tensor<4xf32>, %z: tensor<4xf32>) -> tensor<4xf32> attributes {array.samples = [[
    dense<[300.3, 299.1, 301.2, 300.9]> : tensor<4xf32>, dense<[0.5, 1.0, 0.25, 2.0]> : tensor<4xf32>]]} {
  %y = nn.map %x, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    %mean = arith.constant 300.0 : f32
    %centred = arith.subf %a, %mean : f32
    %sum = arith.addf %centred, %b : f32
    nn.yield %sum : f32
  }
  return %y : tensor<4xf32>
}

// -----

// Beside 70,001, not even two parts hold 0.01.
// CHECK-LABEL: @scales
// CHECK: array.layer {{.+}} precise exact
// CHECK-NOT: array.contract
// CHECK: array.reduce sum
func.func @scales(%x: tensor<1x2xf32>) -> tensor<1x2xf32>
    attributes {array.samples = [[dense<[70001.0, 0.01]> : tensor<2xf32>]]} {
  %w = arith.constant dense<[[1.0e-5, 2.0e-5], [100.0, -70.0]]> : tensor<2x2xf32>
  %y = nn.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}

// -----

// Without samples, errors are taken to grow with the number of products.
// CHECK-LABEL: @no_samples
// CHECK-COUNT-4: split
func.func @no_samples(%x: tensor<8x32xf32>, %w: tensor<32x32xf32>) -> tensor<8x32xf32> {
  %a = nn.matmul %x, %w : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  %b = nn.matmul %a, %w : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  return %b : tensor<8x32xf32>
}
