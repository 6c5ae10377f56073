// RUN: deploy-opt %s --array-form-layers --array-assign-storage --array-group-pixels \
// RUN:   --split-input-file | FileCheck %s

// Two pixels make a group of 16 filters, and of a window that is 6 pixels of 16 channels wide. The
// cores form its five rows.
// CHECK-LABEL: @few_filters
// CHECK: array.layer sizes [16, 128, 64, 5, 96] windowed
// CHECK-NOT: array.layer
func.func @few_filters(%x: tensor<1x16x132x132xf32>) -> tensor<1x8x128x128xf32> {
  %w = arith.constant dense<1.0> : tensor<8x16x5x5xf32>
  %y = nn.conv %x, %w strides [1, 1] dilations [1, 1] groups 1
    : (tensor<1x16x132x132xf32>, tensor<8x16x5x5xf32>) -> tensor<1x8x128x128xf32>
  return %y : tensor<1x8x128x128xf32>
}

// -----

// These weights are far more bytes than the windows.
// CHECK-LABEL: @many_filters
// CHECK: array.layer sizes [256, 8, 8, 3, 1536]
func.func @many_filters(%x: tensor<1x512x10x10xf32>) -> tensor<1x256x8x8xf32> {
  %w = arith.constant dense<1.0> : tensor<256x512x3x3xf32>
  %y = nn.conv %x, %w strides [1, 1] dilations [1, 1] groups 1
    : (tensor<1x512x10x10xf32>, tensor<256x512x3x3xf32>) -> tensor<1x256x8x8xf32>
  return %y : tensor<1x256x8x8xf32>
}
