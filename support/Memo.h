// Keeps the results of a costly pure function for the rest of the process.

#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace deploy {

/// No thread ever waits for it, so a forked child cannot hang on its parent's lock: one that finds
/// it busy computes for itself. When it is full, it starts afresh.
template <typename Value>
class Memo {
public:
  explicit Memo(size_t capacity) : capacity(capacity) {}

  std::shared_ptr<const Value> find(const std::string &key) {
    std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock)
      return nullptr;
    auto entry = values.find(key);
    return entry == values.end() ? nullptr : entry->second;
  }

  std::shared_ptr<const Value> add(std::string key, Value value) {
    auto shared = std::make_shared<const Value>(std::move(value));
    if (std::unique_lock lock(mutex, std::try_to_lock); lock) {
      if (values.size() == capacity)
        values.clear();
      values.emplace(std::move(key), shared);
    }
    return shared;
  }

private:
  size_t capacity;
  std::mutex mutex;
  std::unordered_map<std::string, std::shared_ptr<const Value>> values;
};

} // namespace deploy
