// Branches, and the requests that a core makes of its tile: locks and the processor bus.
#include "emulator/core/Hazards.h"
#include "emulator/core/semantics/Addressing.h"
#include "xdna/array/Registers.h"

namespace deploy::emulator {
namespace {

using Kind = Action::Kind;
using Request = CoreRequest::Kind;

void jump(Context context, uint32_t target) { context.machine.branchTarget = target; }

template <bool IfZero>
void jumpIf(Context context, uint32_t condition, uint32_t target) {
  if ((condition == 0) == IfZero)
    jump(context, target);
}

/// The test comes before the decrement.
void countDown(Context context, uint32_t &result, uint32_t count, uint32_t target) {
  jumpIf<false>(context, count, target);
  result = count - 1;
}

void lowerCall(Lowering &l) {
  l.emit(scalar<jump>(), {}, {l.source(0)}, requireDefined());
  l.emitCopy(l.write(l.find("lr")), l.constant(l.returnAddress()));
}

void ask(Context context, Request kind, uint32_t target, int32_t value, uint32_t *result) {
  context.machine.requests.push_back({{kind, target, value, context.op.action->address}, result});
}

/// Only bit 0 of the condition counts (Guppy16/strix-halo-maxx, common/MACHINE.md, M5.2).
template <Request Which>
void requestLock(Context context, uint32_t lock, int32_t value, uint32_t condition) {
  constexpr uint32_t kLockIds = 64;
  if ((condition & 1) == 0)
    return;
  if (lock >= kLockIds)
    fail("there is no lock {}", lock);
  ask(context, Which, lock, value, nullptr);
}

template <Request Which>
void lowerLock(Lowering &l) {
  const Value condition = l.sources().size() > 2 ? l.source(2) : l.constant(1);
  l.emit(scalar<requestLock<Which>>(), {}, {l.source(0), l.source(1), condition}, requireDefined(),
         Kind::Request, Which == Request::Release ? kReleaseCycle : 1);
}

/// The core sees its tile's registers from 0x80000 on.
uint32_t registerAt(uint32_t address) {
  if (address < xdna::kProcessorBusWindow)
    fail("{:#x} is not on the processor bus, which starts at {:#x}", address,
         xdna::kProcessorBusWindow);
  if (address % kWordBytes != 0)
    fail("misaligned access: {} bytes at {:#x}", kWordBytes, address);
  return address - xdna::kProcessorBusWindow;
}

void readBus(Context context, uint32_t &result, uint32_t address) {
  ask(context, Request::BusRead, registerAt(address), 0, &result);
}

void writeBus(Context context, uint32_t address, int32_t value) {
  ask(context, Request::BusWrite, registerAt(address), value, nullptr);
}

void raiseError() { fail("the program reports an error"); }

} // namespace

void addControlSemantics(Semantics &semantics) {
  const auto nothing = [](Lowering &) {};
  semantics.insert({
      {"j", direct(scalar<jump>, requireDefined())},
      {"ret", direct(scalar<jump>, requireDefined())},
      {"jz", direct(scalar<jumpIf<true>>, requireDefined())},
      {"jnz", direct(scalar<jumpIf<false>>, requireDefined())},
      {"jnzd", direct(scalar<countDown>, requireDefined())},
      {"jl", lowerCall},
      {"acq", lowerLock<Request::Acquire>},
      {"acq.cond", lowerLock<Request::Acquire>},
      {"rel", lowerLock<Request::Release>},
      {"rel.cond", lowerLock<Request::Release>},
      // Halting is part of the control flow, which blocks follow. Events only feed the trace unit.
      {"done", nothing},
      {"event", nothing},
      {"event.warning", nothing},
      {"event.error", direct(scalar<raiseError>, spreadToAll())},
  });
  semantics["lda.tm"] = [](Lowering &l) {
    l.emit(scalar<readBus>(), {l.result()}, {emitAddress(l)}, requireDefined(), Kind::Request,
           l.form().firstMemoryCycle);
  };
  semantics["st.tm"] = [](Lowering &l) {
    l.emit(scalar<writeBus>(), {}, {emitAddress(l), l.source(0)}, requireDefined(), Kind::Request,
           l.form().lastMemoryCycle);
  };
}

} // namespace deploy::emulator
