// RUN: deploy-opt %s --array-sequence-tasks --verify-diagnostics

func.func @f() {
  array.phase attributes {cycles = 0, program = 0} {
    // expected-error @+1 {{has a chain that is empty, or longer than its channel has descriptors}}
    array.task <(0, 0) s2mm 0> runs 1 []
  }
  return
}
