// RUN: deploy-opt %s --array-plan-dram | FileCheck %s

// Each tensor has 400 bytes, and takes 512. One that layer 1 reads last is free for layer 3.
// CHECK: array.tensor inputs at 0
// CHECK-NEXT: array.tensor scratch at 0
// CHECK-NEXT: array.tensor scratch at 512
// CHECK-NEXT: array.tensor scratch at 1024
// CHECK-NEXT: array.tensor scratch at 0
// CHECK-NEXT: array.tensor outputs at 0
func.func @chain() {
  %in = array.tensor inputs : memref<200xf32>
  %a = array.tensor scratch : memref<200xf32>
  %b = array.tensor scratch : memref<200xf32>
  %c = array.tensor scratch : memref<200xf32>
  %d = array.tensor scratch : memref<200xf32>
  %out = array.tensor outputs : memref<200xf32>
  array.layer sizes [200] {
    %x = array.load %in offset 0 strides [1] : memref<200xf32> -> f32
    array.store %x, %a offset 0 strides [1] : f32, memref<200xf32>
  }
  array.layer sizes [200] {
    %x = array.load %a offset 0 strides [1] : memref<200xf32> -> f32
    array.store %x, %b offset 0 strides [1] : f32, memref<200xf32>
  }
  array.layer sizes [200] {
    %x = array.load %b offset 0 strides [1] : memref<200xf32> -> f32
    array.store %x, %c offset 0 strides [1] : f32, memref<200xf32>
  }
  array.layer sizes [200] {
    %x = array.load %c offset 0 strides [1] : memref<200xf32> -> f32
    array.store %x, %d offset 0 strides [1] : f32, memref<200xf32>
  }
  array.layer sizes [200] {
    %x = array.load %d offset 0 strides [1] : memref<200xf32> -> f32
    array.store %x, %out offset 0 strides [1] : f32, memref<200xf32>
  }
  return
}

// Functions share the scratch buffer, and no other.
// CHECK: array.tensor inputs at 512
// CHECK-NEXT: array.tensor scratch at 0
func.func @second() {
  %in = array.tensor inputs : memref<200xf32>
  %a = array.tensor scratch : memref<200xf32>
  array.layer sizes [200] {
    %x = array.load %in offset 0 strides [1] : memref<200xf32> -> f32
    array.store %x, %a offset 0 strides [1] : f32, memref<200xf32>
  }
  return
}
