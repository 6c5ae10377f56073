// RUN: deploy-opt %s --nn-decompose --array-form-layers --array-fuse-layers --array-assign-storage \
// RUN:   --array-fuse-attention | FileCheck %s

!values = tensor<4x256x32xf32>
!keys = tensor<4x32x256xf32>
!scores = tensor<4x256x256xf32>

// CHECK-LABEL: @fused
// CHECK-NOT: array.tensor scratch
// CHECK: array.layer sizes [4, 256, 256, 32, 32]
// CHECK: array.contract
// CHECK-NOT: array.layer
// CHECK: array.contract
// CHECK-NOT: array.layer
func.func @fused(%q: !values, %k: !keys, %v: !values) -> !values {
  %s = nn.matmul %q, %k : (!values, !keys) -> !scores
  %p = nn.softmax %s axis 2 : !scores
  %y = nn.matmul %p, %v : (!scores, !values) -> !values
  return %y : !values
}

// CHECK-LABEL: @weights_are_a_result
// CHECK-COUNT-3: array.layer
func.func @weights_are_a_result(%q: !values, %k: !keys, %v: !values) -> (!values, !scores) {
  %s = nn.matmul %q, %k : (!values, !keys) -> !scores
  %p = nn.softmax %s axis 2 : !scores
  %y = nn.matmul %p, %v : (!scores, !values) -> !values
  return %y, %p : !values, !scores
}
