// RUN: deploy-opt %s --aie2p-schedule --aie2p-print-listing -o /dev/null | FileCheck %s

!r = !aie2p.r
!p = !aie2p.p
!x = !aie2p.x

// A load takes seven cycles, and the jump's five delay slots are filled with what is left to do.
// CHECK-LABEL: increment:
// CHECK-NEXT:  0000 lda
// CHECK:       j p
aie2p.func @increment {
^entry(%script: !p):
  %value, %s1 = aie2p.inst "lda r, [p], #i"(%script) imm [4] : (!p) -> (!r, !p)
  %next, %s2 = aie2p.inst "lda p, [p], #i"(%s1) imm [4] : (!p) -> (!p, !p)
  %sum = aie2p.inst "add r, r, #i"(%value) imm [1] : (!r) -> !r
  aie2p.inst "st r, [p, #i]"(%sum, %s2) imm [-8] : (!r, !p) -> ()
  aie2p.jump %next, %s2
}

// CHECK-LABEL: double:
aie2p.func @double {
^entry(%script: !p):
  %count, %s1 = aie2p.inst "lda r, [p], #i"(%script) imm [4] : (!p) -> (!r, !p)
  %from, %s2 = aie2p.inst "lda p, [p], #i"(%s1) imm [4] : (!p) -> (!p, !p)
  %to, %s3 = aie2p.inst "lda p, [p], #i"(%s2) imm [4] : (!p) -> (!p, !p)
  %next, %s4 = aie2p.inst "lda p, [p], #i"(%s3) imm [4] : (!p) -> (!p, !p)
  %0:2 = aie2p.loop %count (%from, %to) : (!p, !p) -> (!p, !p) attributes {max_stages = 12 : i32} {
  ^body(%source: !p, %result: !p):
    %x, %source1 = aie2p.inst "vldb x, [p], #i"(%source) imm [64] {unordered} : (!p) -> (!x, !p)
    %y = aie2p.inst "vadd.32 x, x, x"(%x, %x) : (!x, !x) -> !x
    %result1 = aie2p.inst "vst x, [p], #i"(%y, %result) imm [64] {unordered} : (!x, !p) -> !p
    aie2p.yield %source1, %result1 : !p, !p
  }
  aie2p.jump %next, %s4
}
