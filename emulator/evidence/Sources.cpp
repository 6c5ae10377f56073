// A "hardware test" here is one that its repository runs on an XDNA2 NPU. None publishes a binary.
#include "emulator/evidence/Sources.h"

#include <array>

namespace deploy::emulator {
namespace {

constexpr auto kSources = std::to_array<Source>({
    {"Cores program their own DMA",
     R"(processor bus|instruction: (st|lda)\.tm|core tile descriptor: release without)", R"(
Every layer depends on this. If it fails, the first dispatch times out.

- fifield/mlir-aie, `programming_examples/pythoc/dynamic_dma_use_lock.py` and
  `dynamic_dma_add_one.py`, are hardware tests that do as our interpreter does. The core writes the
  six words of a descriptor that only releases a lock, pushes it, and waits for that lock.
- Xilinx/mlir-aie, `programming_examples/basic/dma_compression/`, is a hardware test in which a core
  writes descriptors and reads them back. Its README warns that `st.tm` in adjacent bundles can
  stall a core. Ours are two bundles apart at least, as in the listing that it gives as working.
- Xilinx/mlir-aie, `test/npu-xrt/tile_mapped_read/`, reads through the bus, on XDNA1.
  Guppy16/strix-halo-maxx, `common/MACHINE.md` M14.1, reports the hang when the bus is off.

Open: the first two set the bus's enable bit from the stream, where we set it in the PDI unless
`--conservative` is given. They write a few descriptors, not thousands, and none while a transfer
that the core started is running.
)"},
    {"The stream polls a channel's status", "stream: poll of .* status", R"(
A poll that ends too early lets the stream overwrite a descriptor in use, lose a task, or start a
layer before its input has arrived.

- Xilinx/mlir-aie, `test/npu-xrt/dma_queue_overflow/`, is a hardware test that polls a shim's status
  until its queue has room. Guppy16/strix-halo-maxx, `common/MACHINE.md` M10.2 and M11.1, runs
  thousands of such polls in each dispatch.
- The mask for an idle channel is that of Xilinx/aie-rt, `driver/src/dma/xaie_dma_aieml.c`. The
  fields are in its `driver/src/global/xaie2pgbl_params.h`, on the branch `release/main_aig`.
- Xilinx/mlir-aie, `AIEAssignRuntimeSequenceBDIDs.cpp`, infers from the queue's length that earlier
  tasks have ended, by the same rule as we do.

Open: no source says how soon after a push the status shows it, or that the last words of an idle
shim have reached DRAM. The host therefore still waits for tokens, as does all of `--conservative`.
)"},
    {"The stream takes a lock", "stream: poll of .* lock request", R"(
That is how it waits for a column's four results in a memory tile. `--conservative` polls the four
channels instead.

- Xilinx/aie-rt, `driver/src/locks/xaie_locks_aieml.c`, acquires a lock in this way: it polls an
  address that holds the lock and the value, until the read gives 1.
- Xilinx/mlir-aie, pull request 468, finds a poll that reads once more after it has succeeded. That
  would do no harm: we take a lock's whole count, so a further read takes nothing.

Open: no open design has such a poll in its stream.
)"},
    {"A memory tile copies between its neighbours",
     "memory tile (descriptor: a neighbour's|circuit from DMA to DMA)", R"(
That brings a stripe of an image the rows around it. If it fails, convolutions give wrong
numbers or hang.

- Xilinx/mlir-aie, `test/npu-xrt/adjacent_memtile_access/`, is a hardware test, on XDNA1, in which a
  memory tile's channel 0 reads the memories of both neighbours. Since its pull request 2432, that
  compiler puts the buffers of a large FIFO there, which are written too.
- Xilinx/aie-rt, `driver/src/stream_switch/`, lets a memory tile join two DMA channels if they have
  the same number, as ours do.

Open: we found no test of either on XDNA2.
)"},
    {"The stream rewrites part of a descriptor", "stream: .*part of a .* descriptor", R"(
Only the words that change are written. That needs the others to keep their values, and the
iteration count to be where the DMA left it.

- Xilinx/mlir-aie, `programming_examples/basic/dma_compression/`, is a hardware test that changes
  one word of a memory tile's descriptors from the stream.
- Its `test/npu-xrt/bd_iteration/` describes the count as a register that the DMA advances and wraps.
- On a shim we always write the first three words. Its pull request 3559 finds that aiebu wants a block
  write to cover a patched address, and that a plain dispatch takes a descriptor word by word.

Open: every public binary writes a shim's descriptor whole.
)"},
    {"Overlays", "program memory: write while", R"(
Only a model whose kernels exceed 16 KB depends on this, and none with `--conservative`. A write that
is lost lets a core run the kernel that was there before.

- Xilinx/mlir-aie, `test/npu-xrt/pm_write_while_running/`, measures on Strix that a block write lands
  20 times of 20 while the core waits for a lock, or runs 8,320 bytes away. We write only that far
  from the interpreter, and only while every core is in it.
- Its `test/npu-xrt/program_memory_overlay/` has hardware tests that swap real kernels in this way.

Open: both write one core, and say that firmware which preempts a dispatch may undo the write.
)"},
    {"Iteration, repeats and queued tasks outside a shim",
     "(core|memory) tile (descriptor: iteration|channel: (repeated|a task queued))", R"(
- Xilinx/mlir-aie, `test/npu-xrt/bd_iteration/`, is a hardware test of a memory tile's descriptor
  with iteration and locks.
- Guppy16/strix-halo-maxx, the `dmab` probe in `tapnext/npu/r18/`, measures a core tile's descriptor
  with iteration and locks, fed by a memory tile's task of 63 runs. It checks times, not data. The
  same author's `common/MACHINE.md` M10.2 and M13 give the queue's depth.

Open: no source repeats a task on a core tile from the processor bus.
)"},
    {"Descriptors that only acquire or only release", "descriptor: (acquire|release) without", R"(
The two are separate fields (Xilinx/aie-rt, `driver/src/dma/xaie_dma_aieml.c`), but mlir-aie's
verifier wants both or neither. Guppy16/strix-halo-maxx, `common/MACHINE.md` M10.1, measures that an
acquire with a release by 0 works, which is how we encode the first. The second is what the
hardware tests of the processor bus write, on a core tile.
)"},
    {"Other shapes of descriptor",
     "descriptor: ([234] dimensions|innermost step|zero padding|length 0|chain)", R"(
The fields are those of Xilinx/aie-rt, `driver/src/global/xaie2pgbl_params.h` on the branch
`release/main_aig`. Public binaries walk three dimensions on a shim and four on a memory tile, by the
same rule. Xilinx/mlir-aie, `test/npu-xrt/memtile_dmas/`, has hardware tests of a memory tile's
padding (`dma_configure_task_pad`) and of chains that the stream starts (`dma_configure_task_lock`).
)"},
    {"The load and store FIFOs", R"(instruction: v(ld[ab]\.(fill|pop)|st\.(push|flush)))", R"(
Every float matrix product reads its operands through them.

- Fills and pops are used as in scalable-analyses/xdna,
  `src/tensor_kernel_64x96x64_bfp16_bfp16_fp32.s`, which its authors timed on silicon and which runs
  on our emulator. Guppy16/strix-halo-maxx, `common/MACHINE.md` M2.4, measures the limit of eight
  pops to a fill.
- Pushes and flushes follow Xilinx/llvm-aie, `clang/lib/Headers/aie2p/`. M2.1 and M3.4 of that
  `MACHINE.md` use the converting push on silicon. The plain push, by which a split operand gets
  both its parts in one pass, has only the headers. No code that pushes has run on our emulator but
  ours.
)"},
    {"Vector arithmetic and conversions", R"(instruction: v(?!(ld[ab]|st)(\.[23]d)? ))", R"(
Encodings and latencies are those of Xilinx/llvm-aie, `llvm/lib/Target/AIE/aie2p/`. What each
computes is read from its `clang/lib/Headers/aie2p/`, and from the simulator in its pull request
1239, which was not checked against silicon. A mistake here gives wrong numbers, not a hang.
[emulator-core.md](emulator-core.md) lists what is assumed about rounding and special values.
)"},
    {"Addressing modes and scalar instructions",
     R"(instruction: (v?ld[ab]|v?st|padd[abs]|mov|add|sub|[al]shl|eqz|nez|sel|acq|rel|j|done))", R"(
Encodings and latencies are those of Xilinx/llvm-aie, `llvm/lib/Target/AIE/aie2p/`. Most are an
exercised operation with another kind of operand. The 2-D and 3-D walks are the exception: their
counters follow the simulator in that repository's pull request 1239.
)"},
    {"Routes and register writes", "circuit from|write to core tile data memory", R"(
The registers are those of Xilinx/aie-rt, `driver/src/global/xaie2pgbl_params.h` on the branch
`release/main_aig`, and the paths through a switch those of its `driver/src/stream_switch/`.
)"},
});

} // namespace

std::span<const Source> sources() { return kSources; }

} // namespace deploy::emulator
