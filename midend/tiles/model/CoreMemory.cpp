// Plans a core's data memory for one nest.

#include "midend/tiles/model/CoreMemory.h"

#include "midend/kernel/Script.h"
#include "midend/tiles/model/Arena.h"
#include "support/Memo.h"

using namespace llvm;

namespace deploy::tile {
namespace {

constexpr int64_t kAlignment = kernel::kBlockAlignmentBytes;
constexpr int64_t kBank = xdna::kCoreBankBytes;
constexpr int64_t kMemory = xdna::kCoreTileLimits.memoryBytes;

/// One copy of a buffer.
struct Tenant {
  /// Negative for the sink.
  int buffer;
  int64_t copy, bytes;
  /// In items of the program.
  Lifetime lifetime;
  /// It must end by this address.
  int64_t ceiling = kMemory;
};

SmallVector<Tenant, 16> tenantsOf(const TiledNest &nest) {
  SmallVector<Tenant, 16> tenants;
  for (auto [index, buffer] : enumerate(nest.flow.buffers)) {
    int64_t bytes = alignUp(buffer.layout.bytes(nest.tiling.tile), kAlignment);
    std::optional<std::pair<int, int>> span = nest.spanOf(int(index));
    for (int64_t copy : seq(nest.copiesOf(int(index))))
      tenants.push_back(
          {int(index), copy, bytes, span ? Lifetime{span->first, span->second} : Lifetime()});
  }
  if (any_of(nest.flow.actions,
             [&](const Action &action) { return action.isLoad() && nest.slicesOf(action) > 1; }))
    tenants.push_back({-1, 0, kSinkBytes, {}});
  return tenants;
}

/// Keeps what kernels read past the end of a buffer within the memory.
void lowerCeilings(MutableArrayRef<Tenant> tenants, const TiledNest &nest) {
  for (const Action &call : nest.flow.actions) {
    for (auto [operand, buffer] : enumerate(call.isCall() ? call.buffers : ArrayRef<int>())) {
      int64_t overrun = operand + 1 < call.buffers.size()
                            ? call.kernel->overrunBytes(call.site, operand, nest.tiling.tile)
                            : call.kernel->resultOverrunBytes();
      for (Tenant &tenant : tenants)
        if (tenant.buffer == buffer)
          tenant.ceiling = std::min(tenant.ceiling, alignDown(kMemory - overrun, kAlignment));
    }
  }
}

Range usableMemory(const TiledNest &nest) {
  return {kernel::kScriptAddress + nest.tiling.scriptBytes, kMemory};
}

/// Estimates the cycles that two tenants would cost if they lay in one bank.
class StallModel {
public:
  explicit StallModel(const TiledNest &nest) : nest(nest), flow(nest.flow) {
    for (auto [index, action] : enumerate(flow.actions)) {
      double once = action.isCall() ? action.kernel->cycles(action.site, nest.tiling.tile) : 0;
      totalCycles += cycles.emplace_back(once * double(nest.runsOf(int(index))));
    }
  }

  double between(const Tenant &lhs, const Tenant &rhs) const {
    return inKernels(lhs, rhs) + againstDma(lhs, rhs) + againstDma(rhs, lhs);
  }

private:
  /// The accesses in each cycle that an action makes to a buffer.
  double rate(size_t index, int buffer) const {
    const Action &call = flow.actions[index];
    const int *operand = find(call.buffers, buffer);
    if (cycles[index] == 0 || operand == call.buffers.end())
      return 0;
    return call.kernel->accessRate(call.site, operand - call.buffers.begin(), nest.tiling.tile);
  }

  double share(const Tenant &tenant) const { return 1.0 / double(nest.copiesOf(tenant.buffer)); }

  /// How many tiles pass through a buffer.
  int64_t turnsOf(int buffer) const {
    int copy = flow.buffers[buffer].copy;
    return copy < 0 ? nest.stepsOf(flow.buffers[buffer].dims) : nest.runsOf(copy);
  }

  /// Whether two pairs of copies take turns in step.
  bool inStep(const Tenant &lhs, const Tenant &rhs) const {
    return lhs.buffer >= 0 && rhs.buffer >= 0 && share(lhs) < 1 && share(rhs) < 1 &&
           turnsOf(lhs.buffer) == turnsOf(rhs.buffer);
  }

  double inKernels(const Tenant &lhs, const Tenant &rhs) const {
    if (lhs.buffer < 0 || rhs.buffer < 0 || (inStep(lhs, rhs) && lhs.copy != rhs.copy))
      return 0;
    double stalls = 0;
    for (size_t action : seq(cycles.size()))
      stalls += cycles[action] * rate(action, lhs.buffer) * rate(action, rhs.buffer);
    return stalls * share(lhs) * (inStep(lhs, rhs) ? 1 : share(rhs));
  }

  double bytesReceived(const Tenant &tenant) const {
    double bytes = 0;
    for (auto [index, load] : enumerate(flow.actions)) {
      if (!load.isLoad() || (tenant.buffer >= 0 && tenant.buffer != load.buffers[0]))
        continue;
      double tiles = tenant.buffer < 0 ? double(nest.slicesOf(load) - 1) : share(tenant);
      bytes +=
          tiles * double(flow.layoutOf(load).bytes(nest.tiling.tile) * nest.runsOf(int(index)));
    }
    return bytes;
  }

  double againstDma(const Tenant &filled, const Tenant &used) const {
    if (used.buffer < 0 || totalCycles == 0 || (inStep(filled, used) && filled.copy == used.copy))
      return 0;
    double accesses = 0;
    for (size_t action : seq(cycles.size()))
      accesses += cycles[action] * rate(action, used.buffer);
    double busy = accesses / totalCycles * (inStep(filled, used) ? 1 : share(used));
    return bytesReceived(filled) / 32 * xdna::Costs::kBankStallCyclesPer32Bytes * busy;
  }

  const TiledNest &nest;
  const Dataflow &flow;
  /// By action, for all its runs.
  SmallVector<double> cycles;
  double totalCycles = 0;
};

/// The chance that a byte of one range and a byte of another lie in the same bank.
double bankSharing(Range lhs, Range rhs) {
  double sum = 0;
  for (int64_t bank = 0; bank < kMemory; bank += kBank)
    sum += double(lhs.overlap({bank, bank + kBank}) * rhs.overlap({bank, bank + kBank}));
  return sum / double(lhs.size() * rhs.size());
}

/// Places buffers one by one, each where it stalls least with those before it, and backtracks for
/// better placements while its budget lasts.
class Placer {
public:
  Placer(const TiledNest &nest, ArrayRef<Tenant> buffers) : buffers(buffers) {
    StallModel model(nest);
    for (const Tenant &lhs : buffers)
      stalls.push_back(
          map_to_vector(buffers, [&](const Tenant &rhs) { return model.between(lhs, rhs); }));
  }

  SmallVector<Range> improve(ArrayRef<Range> packed, Range memory) {
    // Layers repeat, within a model and between its shapes.
    static auto *known = new Memo<SmallVector<Range>>(4096);
    std::string key = describe(memory);
    if (auto ranges = known->find(key))
      return *ranges;
    for (Range range : packed) {
      bestCost += costOf(range);
      placed.push_back(range);
    }
    best = std::exchange(placed, {});
    for (int detours = 0; detours <= std::ssize(buffers) && budget > 0; ++detours)
      search(Arena(memory, kAlignment), 0, detours);
    return *known->add(key, best);
  }

private:
  /// All that the result depends on, since the packing follows from it too.
  std::string describe(Range memory) const {
    std::vector<double> numbers = {double(memory.begin), double(memory.end)};
    for (auto [buffer, row] : zip_equal(buffers, stalls)) {
      for (int64_t number :
           {buffer.bytes, buffer.lifetime.first, buffer.lifetime.last, buffer.ceiling})
        numbers.push_back(double(number));
      append_range(numbers, row);
    }
    return {reinterpret_cast<const char *>(numbers.data()), numbers.size() * sizeof(double)};
  }

  double costOf(Range range) const {
    double cost = 0;
    for (auto [other, stall] : zip(placed, stalls[placed.size()]))
      cost += stall * bankSharing(range, other);
    return cost;
  }

  /// At most `detours` buffers take another place than their best. Plain backtracking would spend
  /// the budget on the last few, which are the smallest.
  void search(const Arena &arena, double cost, int detours) {
    if (placed.size() == buffers.size()) {
      best = placed;
      bestCost = cost;
      return;
    }
    // A buffer starts or ends where a gap or a bank does.
    const Tenant &buffer = buffers[placed.size()];
    std::set<std::pair<double, int64_t>> choices;
    for (Range gap : arena.gaps(buffer.lifetime)) {
      gap.end = std::min(gap.end, buffer.ceiling);
      auto consider = [&](int64_t address) {
        if (address >= gap.begin && address + buffer.bytes <= gap.end)
          choices.emplace(cost + costOf({address, address + buffer.bytes}), address);
      };
      consider(gap.begin);
      consider(gap.end - buffer.bytes);
      for (int64_t bank = kBank; bank < kMemory; bank += kBank)
        consider(bank);
    }
    for (auto [total, address] : choices) {
      const int left = detours - int(address != choices.begin()->second);
      if (total >= bestCost || left < 0 || --budget < 0)
        return;
      Arena next = arena;
      next.claim(address, buffer.bytes, buffer.lifetime);
      placed.push_back({address, address + buffer.bytes});
      search(next, total, left);
      placed.pop_back();
    }
  }

  ArrayRef<Tenant> buffers;
  SmallVector<SmallVector<double>> stalls;
  SmallVector<Range> placed, best;
  double bestCost = 0;
  /// Placements to try. It keeps the search to a few milliseconds.
  int64_t budget = 1500;
};

} // namespace

int64_t excessCoreBytes(const TiledNest &nest) {
  SmallVector<Tenant, 16> tenants = tenantsOf(nest);
  int64_t peak = 0;
  // The most is live at some tenant's birth.
  for (const Tenant &born : tenants) {
    int64_t live = 0;
    for (const Tenant &tenant : tenants)
      if (tenant.lifetime.overlaps({born.lifetime.first, born.lifetime.first}))
        live += tenant.bytes;
    peak = std::max(peak, live);
  }
  return peak - usableMemory(nest).size();
}

std::optional<CoreMemory> planCoreMemory(const TiledNest &nest, bool avoidStalls) {
  SmallVector<Tenant, 16> tenants = tenantsOf(nest);
  lowerCeilings(tenants, nest);
  // With the lasting buffers first, packing leaves one gap for the rest to share. The order must
  // not depend on that of the buffers, which changes as the loops are built.
  auto rank = [](const Tenant &tenant) {
    return std::tuple(tenant.lifetime.last == INT64_MAX, -tenant.ceiling, tenant.bytes,
                      -tenant.lifetime.first, tenant.lifetime.last);
  };
  stable_sort(tenants, [&](const Tenant &lhs, const Tenant &rhs) { return rank(lhs) > rank(rhs); });
  Arena arena(usableMemory(nest), kAlignment);
  SmallVector<Range> ranges;
  for (const Tenant &tenant : tenants) {
    std::optional<int64_t> address = arena.allocate(tenant.bytes, tenant.lifetime);
    if (!address || *address + tenant.bytes > tenant.ceiling)
      return std::nullopt;
    ranges.push_back({*address, *address + tenant.bytes});
  }
  if (avoidStalls)
    ranges = Placer(nest, tenants).improve(ranges, usableMemory(nest));

  CoreMemory memory;
  memory.addresses.resize(nest.flow.buffers.size());
  for (auto [tenant, range] : zip_equal(tenants, ranges)) {
    if (tenant.buffer < 0)
      memory.sink = range.begin;
    else
      memory.addresses[tenant.buffer].push_back(range.begin);
  }
  return memory;
}

} // namespace deploy::tile
