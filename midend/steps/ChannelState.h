// The writes and waits by which the command processor gives one channel its tasks.
#pragma once

#include "midend/array/Fabric.h"

#include <deque>

namespace deploy::array {

/// What the command processor knows of one channel, at the point in the stream that has been
/// reached.
class ChannelState {
public:
  ChannelState(ChannelAttr channel, bool isConservative)
      : channel(channel), isConservative(isConservative), kind(channel.tile().kind()),
        pool(fabric::descriptorPool(kind, channel.channel())), descriptors(pool.count) {}

  /// Writes a task's descriptors and gives the first, unless that would take a wait. If the task
  /// `isAhead`, they stay free, and only spare it the writing later.
  std::optional<int> tryPrepare(mlir::ImplicitLocOpBuilder &b, TaskOp task, bool isAhead = false);
  int prepare(mlir::ImplicitLocOpBuilder &b, TaskOp task);
  bool hasRoom() const { return pushed - finished < xdna::kTaskQueueDepth; }
  /// For the task that was prepared last.
  void push(mlir::ImplicitLocOpBuilder &b, TaskOp task, int descriptor);

  int64_t tasksPushed() const { return pushed; }
  /// Waits until this many tasks are over, or more.
  void await(mlir::ImplicitLocOpBuilder &b, int64_t count);
  /// Waits until more tasks are over, unless the poll would have to wait for more than `most`.
  bool tryAwaitMore(mlir::ImplicitLocOpBuilder &b, int64_t most);
  /// As await(), by a shim's token. That takes five times as long as a poll, but counts exactly.
  void awaitToken(mlir::ImplicitLocOpBuilder &b, int64_t count);
  /// Notes that they are, for a reason that the caller knows.
  void assumeFinished(int64_t count);

private:
  struct Descriptor {
    /// Empty while unknown.
    std::vector<uint32_t> words;
    std::optional<Buffer> buffer;
    /// It is free once this many tasks are over.
    int64_t busyUntil = 0;
  };

  uint64_t changedWords(const Descriptor &old, const Descriptor &wanted) const;
  int64_t leftAfterPoll(int64_t count) const;

  ChannelAttr channel;
  /// Every task writes its descriptors whole, and a poll waits until the channel is idle.
  bool isConservative;
  xdna::TileKind kind;
  fabric::DescriptorPool pool;
  llvm::SmallVector<Descriptor> descriptors;
  int64_t pushed = 0, finished = 0;
  int lastPrepared = pool.first;
  /// Those of the tasks that are not known to be over.
  std::deque<PushOp> pushes;
};

} // namespace deploy::array
