// RUN: deploy-opt %s --array-merge-products | FileCheck %s

// 4 and 8 columns make 12. The product with 3 would leave the next within a word, so it stays.
// CHECK-LABEL: @projections
// CHECK: %[[BOTH:.+]] = nn.matmul {{.+}} -> tensor<2x12xf32>
// CHECK: %[[A:.+]] = nn.slice %[[BOTH]] offsets [0, 0]
// CHECK: %[[B:.+]] = nn.slice %[[BOTH]] offsets [0, 4]
// CHECK: %[[C:.+]] = nn.matmul {{.+}} -> tensor<2x3xf32>
// CHECK: return %[[A]], %[[B]], %[[C]]
func.func @projections(%x: tensor<2x16xf32>)
    -> (tensor<2x4xf32>, tensor<2x8xf32>, tensor<2x3xf32>) {
  %u = arith.constant dense<1.0> : tensor<16x4xf32>
  %v = arith.constant dense<2.0> : tensor<16x8xf32>
  %w = arith.constant dense<3.0> : tensor<16x3xf32>
  %a = nn.matmul %x, %u : (tensor<2x16xf32>, tensor<16x4xf32>) -> tensor<2x4xf32>
  %b = nn.matmul %x, %v : (tensor<2x16xf32>, tensor<16x8xf32>) -> tensor<2x8xf32>
  %c = nn.matmul %x, %w : (tensor<2x16xf32>, tensor<16x3xf32>) -> tensor<2x3xf32>
  return %a, %b, %c : tensor<2x4xf32>, tensor<2x8xf32>, tensor<2x3xf32>
}
