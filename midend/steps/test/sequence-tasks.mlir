// RUN: deploy-opt %s --array-sequence-tasks | FileCheck %s
// RUN: echo "array.program [] array.program []" > %t
// RUN: cat %s %t | deploy-opt --array-sequence-tasks | FileCheck %s --check-prefix=RELOAD

#result = #array.descriptor<buffer = scratch, address = 0, words = 8>
#weights = #array.descriptor<buffer = constants, address = 0, words = 8>
#slot = #array.descriptor<address = 0, words = 8>

// While the first phase runs, the weights start and the dependent load is written. Only its push
// waits for the result.
// CHECK-LABEL: @dependence
// CHECK-NOT: array.load_program
// CHECK: array.push <(0, 0) s2mm 0> id {{[0-9]+}} runs 1{{$}}
// CHECK: array.phase
// CHECK-NEXT: array.set_descriptor <(0, 0) mm2s 0> id [[LOAD:[0-9]+]]
// CHECK-NEXT: array.set_descriptor <(0, 0) mm2s 1>
// CHECK-NEXT: array.push <(0, 0) mm2s 1>
// CHECK-NEXT: array.await_queue <(0, 0) s2mm 0> left 0
// CHECK-NEXT: array.finished
// CHECK-NEXT: array.push <(0, 0) mm2s 0> id [[LOAD]]
// RELOAD-LABEL: @dependence
// RELOAD-NEXT: array.phase
// RELOAD-NEXT: array.load_program 0
func.func @dependence() {
  array.phase attributes {begins_dispatch, boots, cycles = 0, program = 0} {
    array.task <(0, 0) s2mm 0> runs 1 [#result]
  }
  array.phase attributes {cycles = 0, program = 0} {
    array.task <(0, 0) mm2s 0> runs 1 [#result] {dependent}
    array.task <(0, 0) mm2s 1> runs 1 [#weights]
  }
  return
}

// Equal tasks share a descriptor. The fifth waits until the queue is half empty.
// CHECK-LABEL: @full_queue
// CHECK: array.set_descriptor
// CHECK-NOT: array.set_descriptor
// CHECK-COUNT-4: array.push
// CHECK-NEXT: array.await_queue <(0, 1) s2mm 0> left 2
// CHECK-NEXT: array.push
func.func @full_queue() {
  array.phase attributes {begins_dispatch, boots, cycles = 0, program = 0} {
    array.task <(0, 1) s2mm 0> runs 256 [#slot]
    array.task <(0, 1) s2mm 0> runs 256 [#slot]
    array.task <(0, 1) s2mm 0> runs 256 [#slot]
    array.task <(0, 1) s2mm 0> runs 256 [#slot]
    array.task <(0, 1) s2mm 0> runs 256 [#slot]
  }
  return
}

// Two phases later a descriptor is free, and a new length changes only its word 0.
// CHECK-LABEL: @few_words
// CHECK: array.set_descriptor <(0, 1) s2mm 0> id [[ID:[0-9]+]] <address = 0, words = 8> changed 255
// CHECK: array.set_descriptor <(0, 1) s2mm 0> id [[ID]] <address = 0, words = 9> changed 1{{$}}
func.func @few_words() {
  array.phase attributes {begins_dispatch, boots, cycles = 0, program = 0} {
    array.task <(0, 1) s2mm 0> runs 1 [#slot]
  }
  array.phase attributes {cycles = 0, program = 0} {
  }
  array.phase attributes {cycles = 0, program = 0} {
    array.task <(0, 1) s2mm 0> runs 1 [#array.descriptor<address = 0, words = 9>]
  }
  return
}

// One poll waits for all of a column's results on the chip. The host's wait is for a token.
// CHECK-LABEL: @arrivals
// CHECK-COUNT-2: array.set_descriptor <(0, 1) s2mm {{[01]}}> {{.*}} release = 16
// CHECK: array.await_lock column 0 lock 16 count 4
// CHECK: array.push <(0, 1) mm2s 0>
// CHECK: array.await_token <(0, 0) s2mm 0>
func.func @arrivals() {
  array.phase attributes {begins_dispatch, boots, cycles = 0, program = 0} {
    array.task <(0, 1) s2mm 0> runs 1 [#slot] {unobserved}
    array.task <(0, 1) s2mm 1> runs 3 [#slot] {unobserved}
  }
  array.phase attributes {cycles = 0, program = 0} {
    array.task <(0, 1) mm2s 0> runs 1 [#slot] {dependent}
    array.task <(0, 0) s2mm 0> runs 1 [#result]
  }
  return
}

// The shim's queue is full, so nothing may wait for the border that it is to send.
// CHECK-LABEL: @late_border
// CHECK: array.push <(0, 1) s2mm 4>
// CHECK-NOT: array.await_queue <(0, 1) s2mm 4>
// CHECK: array.push <(0, 0) mm2s 0>
// CHECK: array.await_queue <(0, 1) s2mm 4> left 0
func.func @late_border() {
  array.phase attributes {begins_dispatch, boots, cycles = 0, program = 0} {
    array.task <(0, 0) mm2s 0> runs 1 [#weights]
    array.task <(0, 0) mm2s 0> runs 1 [#weights]
    array.task <(0, 0) mm2s 0> runs 1 [#weights]
    array.task <(0, 0) mm2s 0> runs 1 [#weights]
  }
  array.phase attributes {cycles = 0, program = 0} {
    array.task <(0, 1) s2mm 4> runs 1 [#slot] {prepares}
    array.task <(0, 0) mm2s 0> runs 1 [#result] {prepares}
    array.task <(0, 1) mm2s 0> runs 1 [#slot] {dependent}
  }
  return
}
