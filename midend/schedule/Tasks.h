// Makes the DMA tasks of the shims and the memory tiles for one phase.
#pragma once

#include "midend/schedule/ShimTasks.h"
#include "midend/tiling/MemoryTile.h"

namespace deploy::array {

/// Everything that passes through one input stream in a phase.
struct InputStream {
  Port port = Port::Row;
  /// The row or the column.
  int index = 0;
  std::vector<Move> moves;
  /// For each move, Transfer::position.
  std::vector<int64_t> positions;
  bool unobserved = false;

  /// For a resident stream: the moves are panels of this many words, each sent `passes` times.
  int64_t panelWords = 0, passes = 1;
  /// The position at which each pass starts, panel by panel.
  std::vector<int64_t> passPositions;
};

/// What one core sends at a time.
struct Result {
  /// The part of it that is kept, and where that goes.
  Sweep kept;
  Move move;
};

struct OutputStream {
  int column = 0;
  int64_t rows = 1, wordsSent = 1;
  /// Step by step, and within a step row by row.
  std::vector<Result> results;
  /// For each step, Transfer::position.
  std::vector<int64_t> positions;
  /// Where the results of a step lie side by side in DRAM, they are sent there line by line.
  bool interleaves = false;
};

/// Collects tasks, and emits them in an order in which each needs only earlier ones to finish.
class TaskList {
public:
  TaskList(mlir::MLIRContext *context, const MemoryTilePlan &memory)
      : context(context), memory(memory) {}

  void add(const InputStream &stream);
  void add(const OutputStream &stream);
  void emit(mlir::ImplicitLocOpBuilder &builder);

private:
  /// The cores' progress, then the order in which they ask for streams, then the progress of the
  /// stream. A memory tile is ready for words before its shim is asked for them.
  struct Order {
    int64_t position;
    Port port;
    int64_t word;
    bool isShim;
    auto operator<=>(const Order &) const = default;
  };
  struct Task {
    Order order;
    ChannelAttr channel;
    llvm::SmallVector<DescriptorAttr, 4> chain;
    int64_t runs = 1;
    bool dependent = false, unobserved = false;
  };
  class InputBuilder;

  DescriptorAttr slotDescriptor(int64_t address, const Sweep &sweep, std::optional<int> acquire,
                                std::optional<int> release, Sweep::Walk iteration = {1, 1}) const;

  int64_t outputSlot(int64_t row) const {
    return memory.outputSlots + row * memory.needs.outputSlotBytes;
  }
  /// These add a step's results to the chain of the memory tile and to the moves of the shim.
  void sendInTurn(ArrayRef<Result> results, Task &join, std::vector<Move> &moves) const;
  void sendInterleaved(ArrayRef<Result> results, Task &join, std::vector<Move> &moves) const;

  mlir::MLIRContext *context;
  MemoryTilePlan memory;
  std::vector<Task> tasks;
};

} // namespace deploy::array
