// Plans a core's data memory for one nest.

#include "midend/tiles/model/CoreMemory.h"

#include "midend/kernel/Script.h"
#include "midend/tiles/model/Arena.h"
#include "support/Memo.h"

#include <random>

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
  /// The accesses in each cycle that an action makes to one of its operands.
  double rate(size_t index, size_t operand) const {
    const Action &call = flow.actions[index];
    return cycles[index] == 0 ? 0 : call.kernel->accessRate(call.site, operand, nest.tiling.tile);
  }

  /// The operands of an action that a buffer is.
  SmallVector<size_t, 2> operandsOf(size_t index, int buffer) const {
    ArrayRef<int> buffers = flow.actions[index].buffers;
    return filter_to_vector<2>(seq(buffers.size()),
                               [&](size_t operand) { return buffers[operand] == buffer; });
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
    for (auto [index, call] : enumerate(flow.actions))
      for (size_t first : operandsOf(index, lhs.buffer))
        for (size_t second : operandsOf(index, rhs.buffer))
          if (call.isCall())
            stalls += cycles[index] * rate(index, first) * rate(index, second) *
                      call.kernel->coincidence(call.site, first, second);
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
      for (size_t operand : operandsOf(action, used.buffer))
        accesses += cycles[action] * rate(action, operand);
    double busy = accesses / totalCycles * (inStep(filled, used) ? 1 : share(used));
    return bytesReceived(filled) / 32 * xdna::Costs::kBankStallCyclesPer32Bytes * busy;
  }

  const TiledNest &nest;
  const Dataflow &flow;
  /// By action, for all its runs.
  SmallVector<double> cycles;
  double totalCycles = 0;
};

/// The share of a range that lies in each bank.
using BankShares = std::array<double, kMemory / kBank>;

BankShares sharesOf(Range range) {
  BankShares shares;
  for (auto [bank, share] : enumerate(shares))
    share = double(range.overlap({int64_t(bank) * kBank, int64_t(bank + 1) * kBank})) /
            double(range.size());
  return shares;
}

/// Improves a placement by taking a few buffers out, and putting each back where it stalls least.
class Placer {
public:
  Placer(const TiledNest &nest, ArrayRef<Tenant> buffers)
      : buffers(buffers), memory(usableMemory(nest)) {
    StallModel model(nest);
    for (const Tenant &lhs : buffers)
      stalls.push_back(
          map_to_vector(buffers, [&](const Tenant &rhs) { return model.between(lhs, rhs); }));
  }

  /// A buffer that is out has an empty range.
  struct Placement {
    SmallVector<Range, 16> ranges;
    double stallCycles = 0;
  };

  Placement improve(ArrayRef<Range> packed, int rounds) const {
    // Layers repeat, within a model and between its shapes.
    static auto *known = new Memo<Placement>(4096);
    std::string key = describe(rounds);
    if (auto placement = known->find(key))
      return *placement;
    Placement best{SmallVector<Range, 16>(packed.size())};
    for (auto [index, range] : enumerate(packed))
      put(best, index, range, crowdingFor(best, index));

    // It may go a little uphill at first, to get out of a corner.
    constexpr double kFirstSlack = 0.3;
    constexpr size_t kMostMoved = 6;
    std::minstd_rand random;
    Placement current = best;
    auto order = to_vector(seq(buffers.size()));
    for (int round = 0; round < rounds && best.stallCycles >= 1; ++round) {
      const size_t count = std::min(order.size(), 2 + random() % (kMostMoved - 1));
      for (size_t index : seq(count))
        std::swap(order[index], order[index + random() % (order.size() - index)]);
      const double slack = kFirstSlack * (1 - double(round) / rounds);
      if (Placement next = current; moveAround(next, ArrayRef(order).take_front(count), random) &&
                                    next.stallCycles <= (1 + slack) * best.stallCycles)
        current = next;
      if (current.stallCycles < best.stallCycles)
        best = current;
    }
    return *known->add(key, best);
  }

private:
  /// All that the result depends on, since the packing follows from it too.
  std::string describe(int rounds) const {
    std::vector<double> numbers = {double(memory.begin), double(rounds)};
    for (auto [buffer, row] : zip_equal(buffers, stalls)) {
      for (int64_t number :
           {buffer.bytes, buffer.lifetime.first, buffer.lifetime.last, buffer.ceiling})
        numbers.push_back(double(number));
      append_range(numbers, row);
    }
    return {reinterpret_cast<const char *>(numbers.data()), numbers.size() * sizeof(double)};
  }

  /// The stalls that a buffer would have with the others, if it lay wholly in each bank.
  BankShares crowdingFor(const Placement &placement, size_t buffer) const {
    BankShares crowding = {};
    for (auto [range, stall] : zip_equal(placement.ranges, stalls[buffer]))
      if (range.size() > 0 && stall > 0)
        for (auto [sum, share] : zip_equal(crowding, sharesOf(range)))
          sum += stall * share;
    return crowding;
  }

  static double stallsAt(Range range, const BankShares &crowding) {
    const BankShares shares = sharesOf(range);
    return std::inner_product(shares.begin(), shares.end(), crowding.begin(), 0.0);
  }

  static void put(Placement &placement, size_t buffer, Range range, const BankShares &crowding) {
    placement.ranges[buffer] = range;
    placement.stallCycles += stallsAt(range, crowding);
  }

  /// A buffer starts or ends where a gap or a bank does. Returns whether all have found room.
  bool moveAround(Placement &placement, ArrayRef<size_t> moved, std::minstd_rand &random) const {
    for (size_t index : moved) {
      const Range old = std::exchange(placement.ranges[index], {});
      placement.stallCycles -= stallsAt(old, crowdingFor(placement, index));
    }
    for (size_t index : moved) {
      const Tenant &buffer = buffers[index];
      Arena arena(memory, kAlignment);
      for (auto [other, range] : zip_equal(buffers, placement.ranges))
        if (range.size() > 0 && other.lifetime.overlaps(buffer.lifetime))
          arena.claim(range.begin, range.size(), {});
      const BankShares crowding = crowdingFor(placement, index);
      std::optional<std::tuple<double, uint32_t, int64_t>> best;
      for (Range gap : arena.gaps({})) {
        gap.end = std::min(gap.end, buffer.ceiling);
        auto consider = [&](int64_t address) {
          if (address < gap.begin || address + buffer.bytes > gap.end)
            return;
          std::tuple choice(stallsAt({address, address + buffer.bytes}, crowding),
                            uint32_t(random()), address);
          best = std::min(best.value_or(choice), choice);
        };
        consider(gap.begin);
        consider(gap.end - buffer.bytes);
        for (int64_t bank = kBank; bank < kMemory; bank += kBank)
          consider(bank);
      }
      if (!best)
        return false;
      put(placement, index, {std::get<2>(*best), std::get<2>(*best) + buffer.bytes}, crowding);
    }
    return true;
  }

  ArrayRef<Tenant> buffers;
  Range memory;
  SmallVector<SmallVector<double>> stalls;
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

std::optional<CoreMemory> planCoreMemory(const TiledNest &nest, Care care) {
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
  SmallVector<Range, 16> ranges;
  for (const Tenant &tenant : tenants) {
    std::optional<int64_t> address = arena.allocate(tenant.bytes, tenant.lifetime);
    if (!address || *address + tenant.bytes > tenant.ceiling)
      return std::nullopt;
    ranges.push_back({*address, *address + tenant.bytes});
  }
  CoreMemory memory;
  if (care != Care::None) {
    // Two thousand rounds take a few milliseconds, and more gain nothing.
    Placer::Placement placement =
        Placer(nest, tenants).improve(ranges, /*rounds=*/care == Care::Full ? 2000 : 200);
    std::tie(ranges, memory.stallCycles) = std::tie(placement.ranges, placement.stallCycles);
  }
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
