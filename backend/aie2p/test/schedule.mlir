// RUN: deploy-opt %s --aie2p-schedule --aie2p-print-listing -o /dev/null | FileCheck %s
// Both forms of a handler print and parse:
// RUN: deploy-opt %s | deploy-opt --aie2p-schedule | deploy-opt --aie2p-print-listing -o /dev/null \
// RUN:   | FileCheck %s

!r = !aie2p.r
!p = !aie2p.p
!x = !aie2p.x

// A load takes seven cycles. The jump needs no more than its target, and the rest of the work goes
// into its five delay slots.
// CHECK-LABEL:   increment:
// CHECK-NEXT:    0000 lda [[NEXT:p.]], [p7], #4
// CHECK-NEXT:    lda [[VALUE:r[0-9]+]], [p7, #0]
// CHECK-COUNT-5: {{^ *[0-9a-f]+}} nop
// CHECK-NEXT:    j [[NEXT]]
// CHECK-NEXT:    add [[SUM:r[0-9]+]], [[VALUE]], #1
// CHECK-NEXT:    st [[SUM]], [p7, #0]
// CHECK-COUNT-3: {{^ *[0-9a-f]+}} nop
aie2p.func @increment {
^entry(%script: !p):
  %next, %rest = aie2p.inst "lda p, [p], #i"(%script) imm [4] : (!p) -> (!p, !p)
  %value = aie2p.inst "lda r, [p, #i]"(%rest) imm [0] : (!p) -> !r
  %sum = aie2p.inst "add r, r, #i"(%value) imm [1] : (!r) -> !r
  aie2p.inst "st r, [p, #i]"(%sum, %rest) imm [0] : (!r, !p) -> ()
  aie2p.jump %next, %rest
}

// With enough stages the loop is one aligned bundle. Nothing follows it but the jump.
// CHECK-LABEL: double:
// CHECK:       double.loop0:
// CHECK-NEXT:  double.loop0.end:
// CHECK-NEXT:  {{[0-9a-f]+}}0 vldb {{.*}}; vst {{.*}}; vadd.32
// CHECK-NEXT:  j p
// CHECK-NOT:   vst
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

// Memory is left alone for four bundles on either side of a lock, even by unordered accesses.
// CHECK-LABEL:   guarded:
// CHECK:         st r{{[0-9]+}}, [p7, #0]
// CHECK-COUNT-3: {{^ *[0-9a-f]+}} nop
// CHECK-NEXT:    acq #48
// CHECK-COUNT-3: {{^ *[0-9a-f]+}} nop
// CHECK-NEXT:    lda p
aie2p.func @guarded {
^entry(%script: !p):
  %one = aie2p.inst "mov r, #i"() imm [-1] : () -> !r
  aie2p.inst "st r, [p, #i]"(%one, %script) imm [0] {unordered} : (!r, !p) -> ()
  aie2p.inst "acq #i, r"(%one) imm [48] : (!r) -> ()
  %next = aie2p.inst "lda p, [p, #i]"(%script) imm [4] {unordered} : (!p) -> !p
  aie2p.jump %next, %script
}
