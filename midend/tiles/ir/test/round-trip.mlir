// The programs of the end-to-end tests have the rarer ops and operands.
// RUN: deploy-opt %S/../../../../test-cases/tiles/counted-loop.mlir --to-tiles -o %t.1
// RUN: deploy-opt %S/../../../../test-cases/tiles/state-row.mlir --to-tiles -o %t.2
// RUN: deploy-opt %S/../../../../test-cases/tiles/on-chip.mlir --to-tiles -o %t.3
// RUN: deploy-opt %t.1 --mlir-print-op-generic | deploy-opt | diff - %t.1
// RUN: deploy-opt %t.2 --mlir-print-op-generic | deploy-opt | diff - %t.2
// RUN: deploy-opt %t.3 --mlir-print-op-generic | deploy-opt | diff - %t.3
// RUN: cat %t.1 %t.2 %t.3 | FileCheck %s

// CHECK: %[[COUNT:.+]] = tile.scalar "count" from 1 to 16
// CHECK: scf.for %[[I:.+]] = %c0 to %[[COUNT]]
// CHECK: tile.load %{{.+}} (d0, d1, d2) -> (d0 * 3072 + d1 * 384 + d2) at [d0: %[[I]], d1: %{{.+}}] into
// CHECK: tile.store {{.+}} (d0)[s0] -> (d0 + s0 * 256) with %{{.+}} in_place after %
// CHECK: tile.shards : !tile.shards<2048 x bf16>
