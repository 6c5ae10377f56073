// Sessions: an executor behind a lock, and a thread for submitted runs.
#include "runtime/Session.h"

#include "runtime/Executor.h"
#include "runtime/Ranges.h"

#include <condition_variable>
#include <future>
#include <mutex>
#include <queue>
#include <thread>

namespace deploy::runtime {
namespace {

/// Runs tasks in order on a thread that starts with the first. Destruction waits for them all.
class TaskQueue {
public:
  using Task = std::packaged_task<RunResult()>;

  void push(Task task) {
    std::scoped_lock lock(mutex);
    tasks.push(std::move(task));
    if (!worker.joinable())
      worker = std::jthread([this](const std::stop_token &stop) { work(stop); });
    changed.notify_one();
  }

private:
  void work(const std::stop_token &stop) {
    std::unique_lock lock(mutex);
    while (changed.wait(lock, stop, [this] { return !tasks.empty(); })) {
      Task task = std::move(tasks.front());
      tasks.pop();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable_any changed;
  std::queue<Task> tasks;
  std::jthread worker;
};

} // namespace

struct PendingRun::State {
  std::shared_future<RunResult> result;
};

bool PendingRun::poll() const {
  return state->result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

RunResult PendingRun::wait() const { return state->result.get(); }

RunResult PendingRun::wait(std::chrono::milliseconds timeout) const {
  // A longer time would overflow the clock's nanoseconds.
  constexpr std::chrono::milliseconds kForever = std::chrono::years(100);
  if (state->result.wait_for(std::min(timeout, kForever)) != std::future_status::ready)
    throw TimeoutError("the run has not ended after {} ms", timeout.count());
  return wait();
}

struct __attribute__((visibility("hidden"))) Session::Impl {
  Impl(const bundle::Bundle &bundle, const Device &device)
      : manifest(bundle.manifest()), device(device), executor(bundle, device.driver) {}

  RunResult run(std::span<const Share> shares, const TensorMap &inputs, RunOptions options) {
    std::unique_lock lock = turns.take();
    RunResult result =
        runShares(shares, manifest.ranges, inputs,
                  [&](const auto &variant, const auto &own) { return executor.run(variant, own); });
    if (options.outputsOnDevice)
      for (auto &[name, tensor] : result.outputs)
        tensor = device.upload(tensor);
    return result;
  }

  bundle::Manifest manifest;
  Device device;
  Turns turns;
  Executor executor;
  /// Last, so that it drains while the rest is alive.
  ForThisProcess<TaskQueue> queue;
};

Session::Session(const std::filesystem::path &bundle, const Device &device)
    : Session(bundle::Bundle(bundle), device) {}
Session::Session(const bundle::Bundle &bundle, const Device &device)
    : impl(std::make_unique<Impl>(bundle, device)) {}
Session::Session(Session &&) noexcept = default;
Session &Session::operator=(Session &&) noexcept = default;
Session::~Session() = default;

const Device &Session::device() const { return impl->device; }
const bundle::Manifest &Session::manifest() const { return impl->manifest; }
const std::vector<TensorInfo> &Session::inputs() const { return manifest().variants[0].inputs; }
const std::vector<TensorInfo> &Session::outputs() const { return manifest().variants[0].outputs; }

RunResult Session::run(const TensorMap &inputs, const RunOptions &options) {
  return impl->run(planRuns(manifest(), inputs), inputs, options);
}

PendingRun Session::submit(const TensorMap &inputs, const RunOptions &options) {
  TaskQueue::Task task([self = impl.get(), shares = planRuns(manifest(), inputs), inputs, options] {
    return self->run(shares, inputs, options);
  });
  PendingRun pending(std::make_shared<PendingRun::State>(PendingRun::State{task.get_future()}));
  impl->queue.get().push(std::move(task));
  return pending;
}

void Session::resetState() {
  std::unique_lock lock = impl->turns.take();
  impl->executor.resetState();
}

} // namespace deploy::runtime
