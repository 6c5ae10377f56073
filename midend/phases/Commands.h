// Turns a script into the commands of a page.
//
// A pipelined loop has its steps written out many times over: before it, after it, and for each
// copy of its buffers. A long script would take the memory that its tiles need, so runs of commands
// that recur become routines.
#pragma once

#include "midend/array/ArrayOps.h"
#include "midend/kernel/Script.h"

namespace deploy::tile {

/// `valueOf` gives the run-time scalars.
std::vector<kernel::script::Command>
commandsOf(array::ScriptOp script, llvm::function_ref<int64_t(llvm::StringRef)> valueOf);

/// An upper bound on what those take of a page.
int64_t encodedBytes(array::ScriptOp script);

} // namespace deploy::tile
