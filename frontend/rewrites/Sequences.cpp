// Follows the tensors of a sequence by their names, so that its readers can take those instead.

#include "frontend/rewrites/Rewrites.h"
#include "frontend/rewrites/Writer.h"

namespace deploy::frontend {

using Names = std::vector<Writer::Name>;

/// Each becomes a node.
constexpr int64_t kMostMembers = 4096;

static const Names &membersOf(const Writer &w) {
  if (!w.source(0).members)
    throw Unsupported("the tensors of its sequence are known only at run time");
  return *w.source(0).members;
}

/// It may count from the end, and lies below `limit`.
static int64_t positionOf(const Writer &w, int index, int64_t fallback, int64_t limit) {
  const std::optional<Tensor> &given = w.has(index) ? w.source(index).constant : std::nullopt;
  if (w.has(index) && (!given || given->size() != 1 || !given->isNumeric()))
    throw Unsupported("its position is known only at run time");
  int64_t position = given ? given->integer(0) : fallback;
  position += position < 0 ? std::ssize(membersOf(w)) : 0;
  if (position < 0 || position >= limit)
    throw Unsupported("its position lies outside its sequence");
  return position;
}

static void rewriteAt(Writer &w) {
  w.setOutput(0, membersOf(w)[positionOf(w, 1, 0, std::ssize(membersOf(w)))]);
}

static void rewriteLength(Writer &w) { w.setOutput(0, w.integers({}, std::ssize(membersOf(w)))); }

static void rewriteConcat(Writer &w) {
  Names parts = membersOf(w);
  int64_t axis = w.integer("axis");
  for (Writer::Name &part : parts) {
    if (!w.integer("new_axis"))
      break;
    part = w.addAlong("Unsqueeze", part, axis);
  }
  w.setOutput(0, w.add("Concat", parts, "axis", axis));
}

RewriteTable sequenceRewrites() {
  return {{"SequenceAt", rewriteAt},
          {"SequenceLength", rewriteLength},
          {"ConcatFromSequence", rewriteConcat}};
}

static Names split(Writer &w) {
  Shape shape = w.shape(0);
  int64_t axis = w.integer("axis");
  axis += axis < 0 ? std::ssize(shape) : 0;
  if (axis < 0 || axis >= std::ssize(shape) || (w.has(1) && !w.source(1).constant))
    throw Unsupported("its parts are known only at run time");

  Shape lengths = w.has(1) ? w.source(1).constant->integers() : Shape{1};
  bool repeats = !w.has(1) || w.source(1).constant->shape.empty();
  if (llvm::any_of(lengths, [](int64_t length) { return length < 1; }) ||
      (repeats && shape[axis] / lengths.front() > kMostMembers))
    throw Unsupported("its parts are empty or too many");
  Names parts;
  for (int64_t first = 0; first < shape[axis] && (repeats || parts.size() < lengths.size());) {
    int64_t length = std::min(lengths[repeats ? 0 : parts.size()], shape[axis] - first);
    parts.push_back(w.has(1) || w.integer("keepdims", 1)
                        ? w.slice(w.input(0), axis, first, length)
                        : w.add("Gather", {w.input(0), w.integers({}, first)}, "axis", axis));
    first += length;
  }
  return parts;
}

std::optional<std::pair<Names, Expansion>> findMembers(const Node &node) try {
  Writer w(node);
  Names members;
  if (node.is("SequenceConstruct") || node.is("SequenceEmpty")) {
    for (int index : llvm::seq(node.proto.input_size()))
      members.push_back(w.input(index));
  } else if (node.is("SplitToSequence")) {
    members = split(w);
  } else if (node.is("SequenceInsert")) {
    members = membersOf(w);
    members.insert(members.begin() + positionOf(w, 2, std::ssize(members), std::ssize(members) + 1),
                   w.input(1));
  } else if (node.is("SequenceErase")) {
    members = membersOf(w);
    members.erase(members.begin() + positionOf(w, 1, -1, std::ssize(members)));
  } else if (node.is("Identity") && w.source(0).members) {
    members = membersOf(w);
  } else {
    return std::nullopt;
  }
  if (std::ssize(members) > kMostMembers)
    return std::nullopt;
  return std::pair(members, std::move(w).finish());
} catch (const Unsupported &) {
  return std::nullopt;
}

} // namespace deploy::frontend
