// RUN: deploy-opt %s --tile-assign-programs | FileCheck %s
// RUN: deploy-opt %s --tile-assign-programs=bytes=2550 | FileCheck %s --check-prefix=COMPACT
// RUN: deploy-opt %s --tile-assign-programs=bytes=1800 | FileCheck %s --check-prefix=TWO
// RUN: not deploy-opt %s --tile-assign-programs=bytes=1200 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not deploy-opt %s --write-bundle 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: not deploy-opt %s --to-tiles --tile-assign-programs --tile-pack-constants --write-bundle 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NO-PHASES
// RUN: not deploy-opt %s --to-tiles --tile-assign-programs --to-phases --write-bundle 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NO-STEPS
// RUN: not deploy-opt %s --array-sequence-tasks 2>&1 | FileCheck %s --check-prefix=NO-TASKS

// The interpreter takes about 800 bytes, and each of the two functions about 1,100.
// CHECK: array.program [@tanh, @erf]
// COMPACT: array.program [@tanh, @erf]
// COMPACT: kernel.compact
// TWO: array.program [@tanh]
// TWO-NEXT: array.program [@erf]
// TWO: attributes {program = 0
// TWO: attributes {program = 1
// NONE: needs {{[0-9]+}} bytes of code, and a core holds 1200
// EARLY: needs --tile-assign-programs first
// NO-PHASES: needs --to-phases first
// NO-STEPS: needs --to-steps first
// NO-TASKS: needs --tile-issue-tasks first
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @tanh elementwise (%x: bf16) -> bf16 {
  %y = math.tanh %x : f32
  kernel.yield %y : f32
}
kernel.map @erf elementwise (%x: bf16) -> bf16 {
  %y = math.erf %x : f32
  kernel.yield %y : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  %a = tile.tensor scratch : !dram
  %y = tile.tensor outputs : !dram
  tile.nest sizes [256] tiling <tile = [256]> {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @tanh(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %a (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] tiling <tile = [256]> {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %a (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @erf(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}
