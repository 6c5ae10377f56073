// RUN: deploy-opt %s --tile-load-overlays | FileCheck %s

#a = #array.overlay<kernel = @a, address = 12288, bytes = 1024>
#b = #array.overlay<kernel = @b, address = 12800, bytes = 1024>
#one = #array.spread<sizes = [8], tile = [8], rows = 1, columns = 1, reduces = false>
kernel.clear @a
kernel.clear @b lowest
func.func @f() {
  // CHECK: array.phase
  // CHECK-NEXT: array.load_overlay <kernel = @a, {{.+}} cores 4294967295
  array.phase attributes {cycles = 1, program = 0, boots, overlays = [#a]} {}
  // The cores still hold it.
  // CHECK: array.phase
  // CHECK-NOT: load_overlay
  array.phase attributes {cycles = 1, program = 0, overlays = [#a]} {}
  // Only the core that works gets the other, and only it needs the first again.
  // CHECK: array.phase
  // CHECK-NEXT: array.load_overlay <kernel = @b, {{.+}} cores 1{{$}}
  array.phase attributes {cycles = 1, program = 0, overlays = [#b], spread = #one} {}
  // CHECK: array.load_overlay <kernel = @a, {{.+}} cores 1{{$}}
  array.phase attributes {cycles = 1, program = 0, overlays = [#a]} {}
  // A dispatch may find anything in the cores.
  // CHECK: array.load_overlay <kernel = @a, {{.+}} cores 4294967295
  array.phase attributes {cycles = 1, program = 0, boots, overlays = [#a]} {}
  return
}
