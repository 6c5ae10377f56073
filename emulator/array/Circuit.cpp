// Back-pressure is exact to the word, while the cost of a burst does not depend on its length.
#include "emulator/array/Circuit.h"

namespace deploy::emulator {
namespace {

/// Short enough that streams share DRAM evenly and that a burst stays in the host's first cache.
constexpr uint32_t kBurstWords = 1024;

} // namespace

Circuit::Circuit(Context &context, DmaChannel &sender)
    : context(context), source(sender), jitter(context.jitter.fork()) {
  sender.circuit = this;
}

void Circuit::disconnect() {
  if (bursting || std::ranges::any_of(sinks, &Sink::backlog))
    context.fault(FaultKind::BadRoute, {source.tileId()},
                  "the route of {} changes while words are on their way", toString(source.id()));
  for (const Sink &sink : sinks)
    sink.channel->circuit = nullptr;
  sinks.clear();
}

void Circuit::connect(Route route, std::span<DmaChannel *const> receivers) {
  currentRoute = std::move(route);
  for (DmaChannel *receiver : receivers) {
    receiver->circuit = this;
    sinks.push_back({receiver});
  }
  // The receivers of a multicast can drift apart only by what lies beyond their fork.
  capacityWords = xdna::kSwitchBufferWords * (sinks.size() == 1 ? currentRoute.switches : 1);
  if (!sinks.empty())
    words.resize(capacityWords + kBurstWords);
  context.scheduler.wake(*this);
}

std::string Circuit::describeBackPressure() const {
  if (currentRoute.deadEnd)
    return ", but " + *currentRoute.deadEnd;
  std::string text;
  for (const Sink &sink : sinks)
    if (sink.channel->readyWords() == 0)
      text += std::format("{} {}{}", text.empty() ? " to" : ",", sink.channel->name(),
                          sink.channel->idle() ? " (no task)" : "");
  return text;
}

void Circuit::act() {
  if (bursting)
    endBurst();
  startBurst();
}

void Circuit::endBurst() {
  bursting = false;
  source.burstEnded();
  for (const Sink &sink : sinks)
    sink.channel->burstEnded();
}

uint32_t Circuit::sendableWords() {
  uint64_t count = source.readyWords();
  if (count != 0 && currentRoute.unsupported)
    context.fault(FaultKind::Unsupported, source.site(),
                  "{} sends on a route that is not emulated{}", toString(source.id()),
                  describeBackPressure());
  if (currentRoute.deadEnd || sinks.empty())
    return 0;
  for (const Sink &sink : sinks)
    count = std::min(count, uint64_t{sink.channel->readyWords()} + capacityWords - sink.backlog);
  return static_cast<uint32_t>(std::min(count, jitter.upTo(kBurstWords)));
}

void Circuit::startBurst() {
  const uint32_t sent = sendableWords();
  const auto receivable = [&](const Sink &sink) {
    return std::min(sink.channel->readyWords(), sink.backlog + sent);
  };

  // The burst lasts as long as its slowest party needs.
  const Cycle now = context.scheduler.now();
  Cycle end = sent != 0 ? source.reserve(sent) : now;
  for (const Sink &sink : sinks)
    if (const uint32_t count = receivable(sink))
      end = std::max(end, sink.channel->reserve(count));
  if (end == now)
    return;
  end += jitter.delay();

  source.send(std::span(words).subspan(capacityWords, sent));
  for (Sink &sink : sinks) {
    const uint32_t count = receivable(sink);
    if (count != 0)
      sink.channel->receive(std::span(words).subspan(capacityWords - sink.backlog, count), end);
    sink.backlog += sent - count;
  }
  std::shift_left(words.begin(), words.begin() + capacityWords + sent, sent);

  if (sinks.size() > 1)
    context.features.add(source.tileId().kind(), Feature::Multicast);
  bursting = true;
  context.scheduler.wake(*this, end - now);
}

} // namespace deploy::emulator
