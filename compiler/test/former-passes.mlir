// A command line that release 0.1.0 took still reaches the steps.
// RUN: deploy-opt %s --array-form-layers --array-assign-storage \
// RUN:   --array-tile-layers=longest-layer-us=2000 --array-outline-kernels --array-plan-dram \
// RUN:   --array-schedule-layers=longest-dispatch-us=1 --array-sequence-tasks=reload-programs \
// RUN:   | FileCheck %s

// CHECK-COUNT-2: array.load_program 0
func.func @two(%x: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %y = nn.matmul %x, %x : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %z = nn.matmul %y, %x : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  return %z : tensor<32x32xf32>
}
