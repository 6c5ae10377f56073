// The passes on the aie2p dialect.

include "mlir/Pass/PassBase.td"

def Aie2pCoalesce : Pass<"aie2p-coalesce", "mlir::ModuleOp"> {
  let summary = "Inserts the copies and spills that the registers call for";
  let description = [{
    Afterwards the values of every tie, tuple and loop can share their register, and in the order
    of the program no file has more live values than registers. `aie2p-schedule` does the same
    as its first step; this pass shows the result, before the stack is laid out.
  }];
}

def Aie2pSchedule : Pass<"aie2p-schedule", "mlir::ModuleOp"> {
  let summary = "Schedules each aie2p.func and allocates its registers";
  let description = [{
    Replaces each function with an `aie2p.code`. Scheduling and allocation are one pass because a
    schedule that cannot be coloured is made again, more cautiously.
  }];
  let options = [
    Option<"stackBytes", "stack-bytes", "int", "kStackBytes", "Room for spills below sp">];
}

def Aie2pPrintListing : Pass<"aie2p-print-listing", "mlir::ModuleOp"> {
  let summary = "Links the module's aie2p.code ops and prints the assembly with its addresses";
}
