// RUN: deploy-opt %s --split-input-file --verify-diagnostics --aie2p-print-listing -o /dev/null \
// RUN:   | FileCheck %s

// The loop is aligned, its last bundle is 16 bytes long, and that bundle lies 112 bytes after the
// set-up. Longer encodings do all the padding: no bundle is added.
// CHECK-LABEL: count:
// CHECK:       0010 movxm lc, #3
// CHECK-COUNT-5: nop
// CHECK-NEXT:  first:
// CHECK-NEXT:  0070 add r0, r0, #1
// CHECK-NEXT:  last:
// CHECK-NEXT:  0080 add r1, r1, r0
// CHECK-NEXT:  0090 done
aie2p.code @count {
  aie2p.bundle ["movxm ls, #@first"]
  aie2p.bundle ["movxm le, #@last"]
  aie2p.label "setup"
  aie2p.bundle ["movxm lc, #3"]
  aie2p.bundle []
  aie2p.bundle []
  aie2p.bundle []
  aie2p.bundle []
  aie2p.bundle []
  aie2p.label "first"
  aie2p.bundle ["add r0, r0, #1"]
  aie2p.label "last" {loop_end}
  aie2p.bundle ["add r1, r1, r0"]
  aie2p.bundle ["done"]
}

// -----

aie2p.code @hasty {
  aie2p.bundle ["movxm lc, #3"]
  aie2p.label "last" {loop_end}
  // expected-error @below {{ends a loop that is not set up 7 bundles earlier}}
  aie2p.bundle []
}

// -----

aie2p.code @lost {
  // expected-error @below {{there is no handler or label called 'nowhere'}}
  aie2p.bundle ["j #@nowhere"]
}

// -----

aie2p.code @twice {
  aie2p.label "twice"
  // expected-error @below {{the label 'twice' is defined twice}}
  aie2p.bundle []
}
