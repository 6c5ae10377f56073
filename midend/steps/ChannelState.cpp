// The writes and waits by which the command processor gives one channel its tasks.

#include "midend/steps/ChannelState.h"

using namespace mlir;

namespace deploy::array {

using xdna::TileKind;

/// A shim descriptor's length and address. The address is patched after every change, and aiebu
/// takes a patch only for words that a block write has covered (Xilinx/mlir-aie, pull request
/// 3559).
constexpr uint64_t kShimHeadWords = 0b111;

uint64_t ChannelState::changedWords(const Descriptor &old, const Descriptor &wanted) const {
  uint64_t all = llvm::maskTrailingOnes<uint64_t>(wanted.words.size()), changed = 0;
  if (old.words.empty() || isConservative)
    return all;
  if (old.buffer != wanted.buffer)
    changed = kShimHeadWords;
  for (size_t word : seq(wanted.words.size()))
    changed |= uint64_t{old.words[word] != wanted.words[word]} << word;
  return changed != 0 && kind == TileKind::Shim ? changed | kShimHeadWords : changed;
}

std::optional<int> ChannelState::tryPrepare(ImplicitLocOpBuilder &b, TaskOp task, bool isAhead) {
  if (task.getContinues()) {
    descriptors[lastPrepared - pool.first].busyUntil = pushed + 1;
    return lastPrepared;
  }
  struct Link {
    DescriptorAttr descriptor;
    int index;
    std::optional<int> next;
    uint64_t changed;
    Descriptor contents;
  };
  // From the end of the chain, since each descriptor holds the number of the next.
  SmallVector<Link, 4> links;
  std::optional<int> next;
  for (Attribute element : reverse(task.getChain().getValue())) {
    auto descriptor = cast<DescriptorAttr>(element);
    xdna::Descriptor hardware = descriptor.toHardware(kind, next);
    bool isPatched = descriptor.getShift() || descriptor.getLength();
    Descriptor wanted{encode(kind, hardware), descriptor.getBuffer(), pushed + 1};
    std::optional<Link> best;
    auto rank = [&](const Link &link) {
      return std::pair(kind == TileKind::Shim ? std::bit_width(link.changed)
                                              : std::popcount(link.changed),
                       descriptors[link.index].busyUntil);
    };
    for (int index : seq(pool.count)) {
      Link link{descriptor, index, next,
                changedWords(isPatched ? Descriptor() : descriptors[index], wanted)};
      bool isUsable = (link.changed == 0 || descriptors[index].busyUntil <= finished) &&
                      none_of(links, [&](const Link &other) { return other.index == index; });
      if (isUsable && (!best || rank(link) < rank(*best)))
        best = link;
    }
    if (!best)
      return std::nullopt;
    if (isAhead)
      wanted.busyUntil = descriptors[best->index].busyUntil;
    else // The DMA counts its iterations in the descriptor itself.
      setCurrentIteration(kind, wanted.words, task.getRuns() % hardware.iteration.size);
    // Only the host knows where a run-time scalar leaves it.
    if (isPatched || task.getCount())
      wanted.words.clear();
    best->contents = std::move(wanted);
    links.push_back(*best);
    next = pool.first + best->index;
  }
  for (Link &link : links) {
    if (link.changed != 0)
      SetDescriptorOp::create(b, channel, pool.first + link.index, link.descriptor,
                              link.next ? b.getI64IntegerAttr(*link.next) : nullptr, link.changed);
    descriptors[link.index] = std::move(link.contents);
  }
  if (!isAhead)
    lastPrepared = *next;
  return next;
}

int ChannelState::prepare(ImplicitLocOpBuilder &b, TaskOp task) {
  for (;; await(b, finished + 1))
    if (std::optional<int> first = tryPrepare(b, task))
      return *first;
}

void ChannelState::push(ImplicitLocOpBuilder &b, TaskOp task, int descriptor) {
  // The task that runs has left the queue. It is counted all the same: nothing shows when it left.
  if (!hasRoom())
    await(b, kind == TileKind::Shim && isConservative ? finished + 1
                                                      : pushed - xdna::kTaskQueueDepth / 2);
  pushes.push_back(
      PushOp::create(b, channel, descriptor, task.getRuns(), task.getCountAttr(), /*token=*/false));
  ++pushed;
}

/// A poll compares under a mask, so it can ask only for a power of two.
int64_t ChannelState::leftAfterPoll(int64_t count) const {
  return isConservative ? 0 : int64_t(std::bit_floor(uint64_t(pushed - count)));
}

bool ChannelState::tryAwaitMore(ImplicitLocOpBuilder &b, int64_t most) {
  if (finished >= most || pushed - leftAfterPoll(finished + 1) > most)
    return false;
  await(b, finished + 1);
  return true;
}

void ChannelState::await(ImplicitLocOpBuilder &b, int64_t count) {
  if (count <= finished)
    return;
  if (kind == TileKind::Shim && isConservative)
    return awaitToken(b, count);
  int64_t left = leftAfterPoll(count);
  AwaitQueueOp::create(b, channel, left);
  assumeFinished(pushed - left);
}

void ChannelState::awaitToken(ImplicitLocOpBuilder &b, int64_t count) {
  if (count <= finished)
    return;
  pushes[count - finished - 1].setToken(true);
  AwaitTokenOp::create(b, channel);
  assumeFinished(count);
}

void ChannelState::assumeFinished(int64_t count) {
  for (; finished < count; ++finished)
    pushes.pop_front();
}

} // namespace deploy::array
