// RUN: deploy-opt %s --nn-decompose --array-form-layers --array-fuse-layers --array-split-operands \
// RUN:   | FileCheck %s

// Of four operands, only the one that comes from the normalisation is split.
// CHECK-LABEL: @after_layer_norm
// CHECK: array.load {{.+}} strides [32, 0, 1] split : memref
// CHECK-NOT: split
func.func @after_layer_norm(%x: tensor<8x32xf32>) -> tensor<8x32xf32> {
  %w = arith.constant dense<1.0> : tensor<32x32xf32>
  %n = nn.layer_norm %x axis 1 epsilon 1.0e-5 : tensor<8x32xf32>
  %a = nn.matmul %n, %w : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  %b = nn.matmul %a, %w : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  return %b : tensor<8x32xf32>
}
