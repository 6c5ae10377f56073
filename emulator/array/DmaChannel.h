// One DMA channel: its task queue, and the life of a descriptor from its lock to its last word.
#pragma once

#include "emulator/array/AddressWalker.h"
#include "emulator/array/DescriptorTable.h"
#include "emulator/array/Lock.h"
#include "emulator/array/MemoryView.h"

#include <span>

namespace deploy::emulator {

class Array;
class Circuit;
class Tile;

/// The channel runs its descriptors' locks by itself. Their words are moved by its Circuit.
class DmaChannel final : public Actor {
public:
  DmaChannel(Array &array, Tile &tile, xdna::Channel channel);

  xdna::TileId tileId() const;
  xdna::Channel id() const { return channel; }
  /// For example "shim (0,0) MM2S 1".
  std::string name() const;

  // The registers.
  uint32_t control() const { return controlWord; }
  void writeControl(uint32_t word);
  void push(uint32_t queueWord);
  uint32_t status() const;

  bool idle() const { return state == State::Idle; }
  /// Whether the running task or a waiting one has yet to finish with this descriptor.
  bool needs(int descriptor) const;
  /// Where the running task came from, for faults.
  FaultSite site() const;
  /// What the channel waits for. Requires !idle().
  std::string describeWait() const;

  /// Tokens that have reached the command processor and that it has not waited for.
  uint32_t tokens = 0;
  /// Whether a token was issued that no route took to the command processor.
  bool lostToken = false;

  // For the circuit.
  Circuit *circuit = nullptr;
  /// How many words the channel can send or receive now.
  uint32_t readyWords() const { return state == State::Moving ? walker.remainingWords() : 0; }
  void send(std::span<uint32_t> words);
  /// `end` is when the last of the words arrives.
  void receive(std::span<const uint32_t> words, Cycle end);
  /// When the channel's memory will have served `words` words from now. Takes DRAM's bandwidth.
  Cycle reserve(uint32_t words);
  /// Ends the descriptor if all of its words have moved.
  void burstEnded();

private:
  enum class State : uint8_t { Idle, Loading, Acquiring, Moving };

  struct QueuedTask {
    /// Task::runs counts down.
    xdna::Task task;
    DescriptorSet chain;
    std::optional<size_t> operation;
    Cycle readyAt;
    /// It reads from the same address as the latest task of a channel on another shim.
    bool isShared = false;
  };

  void act() override;
  void noteSharedRead(QueuedTask &pushed);
  void start(int descriptor);
  void load();
  void checkDescriptor() const;
  void locateInHostMemory(uint64_t address);
  void locateInTileMemory(uint64_t address);
  void setRate();
  Lock &lock(int id) const;
  void finishDescriptor();
  void finishTask();

  template <typename... Args>
  [[noreturn]] void fault(FaultKind kind, std::format_string<Args...> format, Args &&...args) const;

  Array &array;
  Context &context;
  Tile &tile;
  xdna::Channel channel;
  Jitter jitter;
  uint32_t controlWord = 0;

  State state = State::Idle;
  /// The first is the one that runs.
  std::vector<QueuedTask> tasks;
  int descriptorIndex = 0;
  /// Where the latest task of a shim's MM2S channel starts.
  std::optional<uint64_t> lastReadAddress;

  // The running descriptor.
  xdna::Descriptor descriptor;
  AddressWalker walker;
  MemoryView memory;
  /// Where the walk starts within `memory`, and where `memory` starts in the DMA's address space.
  uint64_t startWords = 0;
  uint64_t memoryAddress = 0;
  double cyclesPerWord = 0;
  double dramCostFactor = 1;
};

} // namespace deploy::emulator
