// RUN: deploy-opt %s --array-form-layers --split-input-file --verify-diagnostics | FileCheck %s

// A transposition and a slice cost no layer: the load starts at element (2, 1) of the input.
// CHECK-LABEL: @views()
// CHECK: %[[IN:.+]] = array.tensor inputs : memref<24xf32>
// CHECK: array.bind %[[IN]] offset 0 shape [4, 6] strides [6, 1]
// CHECK: array.layer sizes [3, 2]
// CHECK-NEXT: array.load %[[IN]] offset 13 strides [2, 6]
// CHECK-NOT: array.layer
func.func @views(%x: tensor<4x6xf32>) -> tensor<3x2xf32> {
  %t = nn.transpose %x [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  %s = nn.slice %t offsets [1, 2] steps [2, 1] : tensor<6x4xf32> -> tensor<3x2xf32>
  %y = nn.map %s : (tensor<3x2xf32>) -> tensor<3x2xf32> {
  ^bb0(%a: f32):
    %n = arith.negf %a : f32
    nn.yield %n : f32
  }
  return %y : tensor<3x2xf32>
}

// -----

// The host writes the image, channels last, inside its border: one row and one pixel in. A row of
// the window and the 8 channels join into one dimension of 24.
// CHECK-LABEL: @padded_convolution()
// CHECK: %[[IN:.+]] = array.tensor inputs border(0.000000e+00 : f32) : memref<512xf32>
// CHECK: array.bind %[[IN]] offset 72 shape [1, 8, 6, 6] strides [0, 1, 64, 8]
// CHECK: array.layer sizes [16, 3, 3, 3, 24]
// CHECK-NEXT: array.load %[[IN]] offset 0 strides [0, 128, 16, 64, 1]
// CHECK: array.contract %{{.+}}, %{{.+}} over [3, 4]
// CHECK-NOT: array.layer
func.func @padded_convolution(%x: tensor<1x8x6x6xf32>, %w: tensor<16x8x3x3xf32>)
    -> tensor<1x16x3x3xf32> {
  %p = nn.pad %x low [0, 0, 1, 1] high [0, 0, 1, 1] value(0.0 : f32)
      : tensor<1x8x6x6xf32> -> tensor<1x8x8x8xf32>
  %y = nn.conv %p, %w strides [2, 2] dilations [1, 1] groups 1
      : (tensor<1x8x8x8xf32>, tensor<16x8x3x3xf32>) -> tensor<1x16x3x3xf32>
  return %y : tensor<1x16x3x3xf32>
}

// -----

// The sums go straight to their place in the result. An argument has to be copied there.
// CHECK-LABEL: @concatenation()
// CHECK: %[[OUT:.+]] = array.tensor outputs wide : memref<12xf32>
// CHECK: %[[SUM:.+]] = array.reduce sum
// CHECK-NEXT: array.store %[[SUM]], %[[OUT]] offset 8
// CHECK: array.layer sizes [8]
// CHECK-NEXT: %[[COPY:.+]] = array.load
// CHECK-NEXT: array.store %[[COPY]], %[[OUT]] offset 0
// CHECK-NOT: array.layer
func.func @concatenation(%x: tensor<2x4xf32>) -> tensor<3x4xf32> {
  %sums = nn.reduce sum %x axes [0] : tensor<2x4xf32> -> tensor<1x4xf32>
  %y = nn.concat %x, %sums axis 0 : (tensor<2x4xf32>, tensor<1x4xf32>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// -----

// The two factors keep a load each, although they read the same.
// CHECK-LABEL: @dot_product_with_itself()
// CHECK: %[[A:.+]] = array.load %[[IN:.+]] offset 0 strides [1]
// CHECK: %[[B:.+]] = array.load %[[IN]] offset 0 strides [1]
// CHECK: array.contract %[[A]], %[[B]] over [0]
func.func @dot_product_with_itself(%x: tensor<1x16xi8>) -> tensor<1x1xi32> {
  %t = nn.reshape %x : tensor<1x16xi8> -> tensor<16x1xi8>
  %y = nn.matmul %x, %t : (tensor<1x16xi8>, tensor<16x1xi8>) -> tensor<1x1xi32>
  return %y : tensor<1x1xi32>
}

// -----

func.func @not_decomposed(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-error @+1 {{is not an op that a layer can be made of}}
  %y = nn.softmax %x axis 1 : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

// A probe is bound within the tensor that it is a part of, which stays narrow and keeps its memory.
// CHECK-LABEL: @probe()
// CHECK: %[[INNER:.+]] = array.tensor state : memref<24xf32>
// CHECK: array.layer
// CHECK-NOT: array.layer
// CHECK: array.bind {{.*}}%[[INNER]] offset 2 shape [4, 4] strides [6, 1]
func.func @probe(%x: tensor<4x6xf32>) -> (tensor<4x4xf32> {array.probe}) {
  %n = nn.map %x : (tensor<4x6xf32>) -> tensor<4x6xf32> {
  ^bb0(%a: f32):
    %b = arith.negf %a : f32
    nn.yield %b : f32
  }
  %s = nn.slice %n offsets [0, 2] steps [1, 1] : tensor<4x6xf32> -> tensor<4x4xf32>
  return %s : tensor<4x4xf32>
}

// -----

// A layer is precise if any part of its location names a chosen node. That holds for a copy too.
// CHECK-LABEL: @precise_nodes()
// CHECK: array.layer sizes [4, 4, 4] {
// CHECK: array.layer sizes [4, 4, 4] precise
// CHECK: array.layer sizes [4, 2] precise
func.func @precise_nodes(%x: tensor<4x4xf32>) -> tensor<4x2xf32>
    attributes {array.precise = ["second", "part"]} {
  %a = nn.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32> loc("first")
  %b = nn.matmul %a, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
      loc(fused["other", "second"])
  %s = nn.slice %b offsets [0, 0] steps [1, 1] : tensor<4x4xf32> -> tensor<4x2xf32> loc("part")
  return %s : tensor<4x2xf32>
}
