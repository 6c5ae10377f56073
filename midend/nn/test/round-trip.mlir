// RUN: deploy-opt %s | deploy-opt | FileCheck %s

// CHECK-LABEL: @quantised
func.func @quantised(%x: tensor<1x4x8x8xui8>) -> tensor<1x6x1x1xi32> {
  %weights = arith.constant dense<1> : tensor<6x2x3x3xi8>
  %zero = arith.constant dense<128> : tensor<1x6x1x1xui8>
  // CHECK: nn.pad %{{.+}} low [0, 0, 1, 1] high [0, 0, 1, 1] value(128 : i32)
  %padded = nn.pad %x low [0, 0, 1, 1] high [0, 0, 1, 1] value(128 : i32)
      : tensor<1x4x8x8xui8> -> tensor<1x4x10x10xui8>
  // CHECK: nn.conv %{{.+}}, %{{.+}} strides [2, 2] dilations [1, 1] groups 2
  %conv = nn.conv %padded, %weights strides [2, 2] dilations [1, 1] groups 2
      : (tensor<1x4x10x10xui8>, tensor<6x2x3x3xi8>) -> tensor<1x6x4x4xi32>
  // CHECK: nn.map
  // CHECK-NEXT: ^bb0(%{{.+}}: i32, %{{.+}}: i32):
  %narrow = nn.map %conv, %zero : (tensor<1x6x4x4xi32>, tensor<1x6x1x1xui8>) -> tensor<1x6x4x4xui8> {
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    nn.yield %sum : i32
  }
  // CHECK: nn.pool max %{{.+}} window [2, 2] strides [2, 2] dilations [1, 1]
  %pool = nn.pool max %narrow window [2, 2] strides [2, 2] dilations [1, 1]
      : tensor<1x6x4x4xui8> -> tensor<1x6x2x2xui8>
  // CHECK: nn.reduce sum %{{.+}} axes [2, 3]
  %total = nn.reduce sum %pool axes [2, 3] : tensor<1x6x2x2xui8> -> tensor<1x6x1x1xi32>
  return %total : tensor<1x6x1x1xi32>
}

// CHECK-LABEL: @transformer
func.func @transformer(%x: tensor<4x16xf32>, %mask: tensor<1x1x4xf32>) -> tensor<2x4x4xf32> {
  // CHECK: nn.layer_norm %{{.+}} axis 1 epsilon 5.000000e-01
  %norm = nn.layer_norm %x axis 1 epsilon 0.5 : tensor<4x16xf32>
  // CHECK: nn.reshape
  %split = nn.reshape %norm : tensor<4x16xf32> -> tensor<4x2x8xf32>
  // CHECK: nn.transpose %{{.+}} [1, 0, 2]
  %heads = nn.transpose %split [1, 0, 2] : tensor<4x2x8xf32> -> tensor<2x4x8xf32>
  // CHECK: nn.attention %{{.+}}, %{{.+}}, %{{.+}} mask %{{.+}} scale 2.500000e-01
  %mixed = nn.attention %heads, %heads, %heads mask %mask scale 0.25
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<1x1x4xf32>) -> tensor<2x4x8xf32>
  // CHECK: nn.slice %{{.+}} offsets [0, 0, 1] steps [1, 1, 4]
  %part = nn.slice %mixed offsets [0, 0, 1] steps [1, 1, 4] : tensor<2x4x8xf32> -> tensor<2x4x2xf32>
  // CHECK: nn.concat %{{.+}}, %{{.+}} axis 2
  %both = nn.concat %part, %part axis 2 : (tensor<2x4x2xf32>, tensor<2x4x2xf32>) -> tensor<2x4x4xf32>
  // CHECK: nn.matmul
  %product = nn.matmul %both, %both : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  // CHECK: nn.softmax %{{.+}} axis 2
  %shares = nn.softmax %product axis 2 : tensor<2x4x4xf32>
  return %shares : tensor<2x4x4xf32>
}
