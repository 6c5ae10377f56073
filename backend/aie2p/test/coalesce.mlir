// RUN: deploy-opt %s --aie2p-coalesce | FileCheck %s
// RUN: not deploy-opt %s --aie2p-schedule=stack-bytes=128 2>&1 | FileCheck %s --check-prefix=SMALL

!r = !aie2p.r
!p = !aie2p.p
!x = !aie2p.x
!bm = !aie2p.bm
!dm = !aie2p.dm

// mac overwrites its first input, which is still needed.
// CHECK-LABEL: @tie
// CHECK:      %[[A:.*]] = aie2p.inst "lda r, [p, #i]"
// CHECK-NEXT: %[[COPY:.*]] = aie2p.inst "mov r, r"(%[[A]])
// CHECK-NEXT: aie2p.inst "mac r, r, r, r"(%[[COPY]], %[[A]], %[[A]])
aie2p.func @tie {
^entry(%script: !p):
  %a = aie2p.inst "lda r, [p, #i]"(%script) imm [0] : (!p) -> !r
  %b = aie2p.inst "mac r, r, r, r"(%a, %a, %a) : (!r, !r, !r) -> !r
  aie2p.inst "acq r, r"(%a, %b) : (!r, !r) -> ()
  aie2p.jump %script, %script
}

// One register cannot be both halves of a pair. A constant is made twice rather than copied.
// CHECK-LABEL: @pair
// CHECK-COUNT-2: aie2p.inst "mov r, #i"() imm [7]
// CHECK-NOT:     "mov r, r"
// CHECK:         aie2p.jump
aie2p.func @pair {
^entry(%script: !p):
  %seven = aie2p.inst "mov r, #i"() imm [7] : () -> !r
  %pair = aie2p.join %seven, %seven : (!r, !r) -> !aie2p.l
  %x = aie2p.inst "vbcst.64 x, l"(%pair) : (!aie2p.l) -> !x
  aie2p.inst "vst x, [p, #i]"(%x, %script) imm [0] : (!x, !p) -> ()
  aie2p.jump %script, %script
}

// Six accumulators are live at once. The one that is needed last goes to the stack, in quarters.
// CHECK-LABEL: @spill
// CHECK:         aie2p.inst "vlda.ups.4x
// CHECK-COUNT-4: aie2p.inst "vst bm, [sp, #i]"
// CHECK-COUNT-4: aie2p.inst "vadd dm, dm, dm, r"
// CHECK-COUNT-4: aie2p.inst "vlda bm, [sp, #i]"
// CHECK:         aie2p.inst "vadd dm, dm, dm, r"
// SMALL: error: 'aie2p.func' op keeps more values at once than fit the registers and 128 bytes of stack
aie2p.func @spill {
^entry(%p: !p):
  %s = aie2p.inst "mov s, #i"() imm [0] : () -> !aie2p.s
  %zero = aie2p.inst "mov r, #i"() imm [0] : () -> !r
  %a = aie2p.inst "vlda.ups.4x dm, s, upssign1, [p, #i]"(%s, %p) imm [0] : (!aie2p.s, !p) -> !dm
  %b = aie2p.inst "vlda.ups.4x dm, s, upssign1, [p, #i]"(%s, %p) imm [64] : (!aie2p.s, !p) -> !dm
  %c = aie2p.inst "vlda.ups.4x dm, s, upssign1, [p, #i]"(%s, %p) imm [128] : (!aie2p.s, !p) -> !dm
  %d = aie2p.inst "vlda.ups.4x dm, s, upssign1, [p, #i]"(%s, %p) imm [192] : (!aie2p.s, !p) -> !dm
  %e = aie2p.inst "vlda.ups.4x dm, s, upssign1, [p, #i]"(%s, %p) imm [256] : (!aie2p.s, !p) -> !dm
  %f = aie2p.inst "vlda.ups.4x dm, s, upssign1, [p, #i]"(%s, %p) imm [320] : (!aie2p.s, !p) -> !dm
  %0 = aie2p.inst "vadd dm, dm, dm, r"(%f, %e, %zero) : (!dm, !dm, !r) -> !dm
  %1 = aie2p.inst "vadd dm, dm, dm, r"(%0, %d, %zero) : (!dm, !dm, !r) -> !dm
  %2 = aie2p.inst "vadd dm, dm, dm, r"(%1, %c, %zero) : (!dm, !dm, !r) -> !dm
  %3 = aie2p.inst "vadd dm, dm, dm, r"(%2, %b, %zero) : (!dm, !dm, !r) -> !dm
  %4 = aie2p.inst "vadd dm, dm, dm, r"(%3, %a, %zero) : (!dm, !dm, !r) -> !dm
  %low = aie2p.part %4[0] : !dm -> !bm
  aie2p.inst "vst bm, [p, #i]"(%low, %p) imm [0] : (!bm, !p) -> ()
  aie2p.jump %p, %p
}
