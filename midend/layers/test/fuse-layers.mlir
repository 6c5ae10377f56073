// RUN: deploy-opt %s --nn-decompose --array-form-layers --array-fuse-layers | FileCheck %s

// CHECK-LABEL: @epilogue
// CHECK-NOT: array.tensor scratch
// CHECK: %[[SUM:.+]] = array.contract
// CHECK: math.tanh %[[SUM]]
// CHECK-NOT: array.layer
func.func @epilogue(%x: tensor<16x32xf32>, %w: tensor<32x64xf32>) -> tensor<16x64xf32> {
  %sum = nn.matmul %x, %w : (tensor<16x32xf32>, tensor<32x64xf32>) -> tensor<16x64xf32>
  %y = nn.map %sum : (tensor<16x64xf32>) -> tensor<16x64xf32> {
  ^bb0(%a: f32):
    %t = math.tanh %a : f32
    nn.yield %t : f32
  }
  return %y : tensor<16x64xf32>
}

// CHECK-LABEL: @short_rows
// CHECK: array.layer sizes [4, 100]
// CHECK-NOT: array.layer
// CHECK: array.reduce max
// CHECK-NOT: array.layer
// CHECK: array.reduce sum
// CHECK-NOT: array.layer
func.func @short_rows(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %y = nn.softmax %x axis 1 : tensor<4x100xf32>
  return %y : tensor<4x100xf32>
}

// No core holds such a row, so each reduction ends a layer.
// CHECK-LABEL: @long_rows
// CHECK: %[[TOP:.+]] = array.reduce max
// CHECK-NEXT: array.store %[[TOP]]
// CHECK: array.layer
// CHECK: array.reduce sum
// CHECK: array.layer
func.func @long_rows(%x: tensor<4x50000xf32>) -> tensor<4x50000xf32> {
  %y = nn.softmax %x axis 1 : tensor<4x50000xf32>
  return %y : tensor<4x50000xf32>
}

// The tensor between the two would have wrapped the square to 8 bits.
// CHECK-LABEL: @wrapping
// CHECK: %[[SQUARE:.+]] = arith.muli
// CHECK: %[[MASK:.+]] = arith.constant 255
// CHECK: %[[LOW:.+]] = arith.andi %[[SQUARE]], %[[MASK]]
// CHECK: arith.sitofp %[[LOW]]
func.func @wrapping(%x: tensor<64xui8>) -> tensor<64xf32> {
  %square = nn.map %x : (tensor<64xui8>) -> tensor<64xui8> {
  ^bb0(%a: i32):
    %p = arith.muli %a, %a : i32
    nn.yield %p : i32
  }
  %y = nn.map %square : (tensor<64xui8>) -> tensor<64xf32> {
  ^bb0(%a: i32):
    %f = arith.sitofp %a : i32 to f32
    nn.yield %f : f32
  }
  return %y : tensor<64xf32>
}

// Together these would need more code than a core holds.
// CHECK-LABEL: @much_code
// CHECK-COUNT-2: array.layer
func.func @much_code(%v0: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %v1 = nn.softmax %v0 axis 1 : tensor<4x100xf32>
  %v2 = nn.softmax %v1 axis 1 : tensor<4x100xf32>
  %v3 = nn.softmax %v2 axis 1 : tensor<4x100xf32>
  %v4 = nn.softmax %v3 axis 1 : tensor<4x100xf32>
  %v5 = nn.softmax %v4 axis 1 : tensor<4x100xf32>
  %v6 = nn.softmax %v5 axis 1 : tensor<4x100xf32>
  return %v6 : tensor<4x100xf32>
}
