// Compiles seeded random programs, runs them on the emulator, and compares with a plain model.
// They have nested and skipped loops, ties, tuples, fixed registers, and too many live values.

#include "backend/aie2p/Builder.h"
#include "backend/aie2p/Link.h"
#include "backend/aie2p/Schedule.h"
#include "emulator/core/LoneCore.h"

#include <gtest/gtest.h>

#include <random>

namespace deploy::aie2p {
namespace {

using mlir::Value;

constexpr int kLanes = 16, kVectorBytes = 64;
constexpr int kOwnMemory = 0x70000, kStackTop = 0x2000, kInput = 0x2000, kOutput = 0x4000;
using Vector = std::array<uint32_t, kLanes>;
using Accumulator = std::array<Vector, 4>;

template <typename Scalar, typename X, typename Dm>
struct Variables {
  std::vector<Scalar> r;
  std::vector<X> x;
  std::vector<Dm> dm;
};

struct Model : Variables<uint32_t, Vector, Accumulator> {
  std::vector<Vector> input, output;
  size_t nextInput = 0;
};
using Action = std::function<void(Model &)>;

Vector zipLanes(const Vector &a, const Vector &b, uint32_t (*function)(uint32_t, uint32_t)) {
  Vector result;
  std::ranges::transform(a, b, result.begin(), function);
  return result;
}
uint32_t add(uint32_t a, uint32_t b) { return a + b; }

/// Emits statements, each of which assigns one variable, and records what they mean.
class RandomProgram {
public:
  RandomProgram(mlir::OpBuilder &outer, unsigned seed)
      : b(outer, outer.getUnknownLoc(), "main"), random(seed) {}

  /// Returns the model's output.
  std::vector<Vector> generate(const std::vector<Vector> &input);

private:
  int draw(size_t count) { return int(random() % count); }
  void scalarStatement();
  void vectorStatement();
  void accumulatorStatement();
  void load(int to);
  void store(Value value, const std::function<Vector(Model &)> &meaning);
  void region(int depth);
  void statements(int count, int depth);

  Builder b;
  std::mt19937 random;
  Variables<Value, Value, Value> v;
  Value source, result;
  std::vector<Action> actions;
};

void RandomProgram::scalarStatement() {
  int to = draw(v.r.size()), i = draw(v.r.size()), j = draw(v.r.size()), k = draw(v.r.size());
  switch (draw(4)) {
  case 0:
    v.r[to] = b.emit("mac r, r, r, r", {v.r[i], v.r[j], v.r[k]});
    return actions.push_back([=](Model &m) { m.r[to] = m.r[i] + m.r[j] * m.r[k]; });
  case 1:
    v.r[to] = b.emit("sel.eqz r, r, r, r27", {v.r[i], v.r[j], v.r[k]});
    return actions.push_back([=](Model &m) { m.r[to] = m.r[k] == 0 ? m.r[i] : m.r[j]; });
  case 2:
    v.r[to] = b.emit("ltu r, r, r", {v.r[i], v.r[j]});
    return actions.push_back([=](Model &m) { m.r[to] = m.r[i] < m.r[j]; });
  default:
    i = draw(v.x.size());
    v.r[to] = b.emit("vextract.32 r, x, #i, vaddsign0", {v.x[i], 3});
    return actions.push_back([=](Model &m) { m.r[to] = m.x[i][3]; });
  }
}

void RandomProgram::load(int to) {
  v.x[to] = b.emit("vldb x, [p], #i", {&source, kVectorBytes});
  actions.push_back([=](Model &m) { m.x[to] = m.input.at(m.nextInput++); });
}

void RandomProgram::store(Value value, const std::function<Vector(Model &)> &meaning) {
  b.emit(("vst " + typeOf(value).getName() + ", [p], #i").str(), {value, &result, kVectorBytes});
  actions.push_back([=](Model &m) { m.output.push_back(meaning(m)); });
}

void RandomProgram::vectorStatement() {
  int to = draw(v.x.size()), i = draw(v.x.size()), j = draw(v.x.size()), k = draw(v.x.size());
  switch (draw(9)) {
  case 0:
    v.x[to] = v.x[i];
    return actions.push_back([=](Model &m) { m.x[to] = m.x[i]; });
  case 1:
    v.x[to] = b.join("x", {b.part(v.x[i], "w", 1), b.part(v.x[j], "w", 0)});
    return actions.push_back([=](Model &m) {
      Vector low = m.x[i], high = m.x[j];
      std::copy_n(high.begin(), kLanes / 2,
                  std::copy(low.begin() + kLanes / 2, low.end(), m.x[to].begin()));
    });
  case 2: {
    Value isLess = b.emitAll("vmax_lt.32 x, r16, x, x, vaddsign0", {v.x[i], v.x[j]})[1];
    v.x[to] = b.emit("vsel.32 x, x, x, rh", {v.x[k], v.x[i], isLess});
    return actions.push_back([=](Model &m) {
      for (int lane = 0; lane < kLanes; ++lane)
        m.x[to][lane] = m.x[m.x[i][lane] < m.x[j][lane] ? i : k][lane];
    });
  }
  case 3:
    i = draw(v.r.size());
    v.x[to] = b.emit("vbcst.32 x, r", {v.r[i]});
    return actions.push_back([=](Model &m) { m.x[to].fill(m.r[i]); });
  case 4:
    return load(to);
  case 5:
    return store(v.x[i], [=](Model &m) { return m.x[i]; });
  default:
    v.x[to] = b.emit("vadd.32 x, x, x", {v.x[i], v.x[j]});
    return actions.push_back([=](Model &m) { m.x[to] = zipLanes(m.x[i], m.x[j], add); });
  }
}

void RandomProgram::accumulatorStatement() {
  int to = draw(v.dm.size()), i = draw(v.dm.size()), j = draw(v.dm.size());
  int x = draw(v.x.size()), quarter = draw(4);
  switch (draw(3)) {
  case 0:
    v.dm[to] = b.emit("vadd dm, dm, dm, r", {v.dm[i], v.dm[j], b.constant(0)});
    return actions.push_back([=](Model &m) {
      for (int q = 0; q < 4; ++q)
        m.dm[to][q] = zipLanes(m.dm[i][q], m.dm[j][q], add);
    });
  case 1: {
    llvm::SmallVector<Value> quarters;
    for (int q = 0; q < 4; ++q)
      quarters.push_back(q == quarter ? b.move(v.x[x], "bm") : b.part(v.dm[i], "bm", q));
    v.dm[to] = b.join("dm", quarters);
    return actions.push_back([=](Model &m) { (m.dm[to] = m.dm[i])[quarter] = m.x[x]; });
  }
  default:
    v.x[x] = b.move(b.part(v.dm[i], "bm", quarter), "x");
    return actions.push_back([=](Model &m) { m.x[x] = m.dm[i][quarter]; });
  }
}

/// A variable that is not carried starts each iteration, and ends, with its value from before.
void RandomProgram::region(int depth) {
  int trips = draw(4);
  bool isLoop = draw(4) != 0;
  int carriedR = draw(3), carriedX = draw(4), carriedDm = draw(2);
  auto restore = [=](auto &now, const auto &before) {
    std::copy(before.r.begin() + carriedR, before.r.end(), now.r.begin() + carriedR);
    std::copy(before.x.begin() + carriedX, before.x.end(), now.x.begin() + carriedX);
    std::copy(before.dm.begin() + carriedDm, before.dm.end(), now.dm.begin() + carriedDm);
  };
  // Loads may run ahead only if nothing uses their pointer afterwards.
  Value outerSource = std::exchange(source, b.constant(kOwnMemory + kInput, "p"));
  llvm::SmallVector<Value *> carried = {&source, &result};
  for (auto [values, count] : {std::pair(&v.r, carriedR), {&v.x, carriedX}, {&v.dm, carriedDm}})
    for (int index = 0; index < count; ++index)
      carried.push_back(&(*values)[index]);

  auto before = v;
  std::vector<Action> body = std::exchange(actions, {});
  auto emitBody = [&] { statements(1 + draw(depth == 0 ? 40 : 16), depth + 1); };
  if (isLoop)
    b.loop(b.constant(trips), carried, emitBody,
           {.maxStages = 1 + draw(6), .maySkip = trips == 0 || draw(2) == 0});
  else
    b.when(b.constant(trips = trips % 2), carried, emitBody);
  std::swap(body, actions);
  restore(v, before);
  source = outerSource;

  actions.push_back([=](Model &m) {
    Variables<uint32_t, Vector, Accumulator> start = m;
    size_t nextInput = std::exchange(m.nextInput, 0);
    for (int trip = 0; trip < trips; ++trip) {
      for (const Action &action : body)
        action(m);
      restore(m, start);
    }
    m.nextInput = nextInput;
  });
}

void RandomProgram::statements(int count, int depth) {
  for (int index = 0; index < count; ++index) {
    if (int kind = draw(32); kind == 0 && depth < 2)
      region(depth);
    else if (kind < 7)
      scalarStatement();
    else if (kind < 15)
      accumulatorStatement();
    else
      vectorStatement();
  }
}

std::vector<Vector> RandomProgram::generate(const std::vector<Vector> &input) {
  v = {std::vector<Value>(2 + draw(30)), std::vector<Value>(3 + draw(14)),
       std::vector<Value>(1 + draw(6))};
  Model model{{std::vector<uint32_t>(v.r.size()), std::vector<Vector>(v.x.size()),
               std::vector<Accumulator>(v.dm.size())},
              input};
  b.emit("movxm sp, #i", {kOwnMemory + kStackTop});
  b.setAccess({.unordered = true});
  source = b.constant(kOwnMemory + kInput, "p");
  result = b.constant(kOwnMemory + kOutput, "p");
  for (auto [value, number] : llvm::zip(v.r, model.r))
    value = b.constant(int32_t(number = random()));
  for (int index = 0; index < std::ssize(v.x); ++index)
    load(index);
  for (Value &value : v.dm)
    value = b.emit("vclr dm");

  statements(draw(10), 0);
  region(0);
  statements(draw(10), 0);
  for (int i = draw(v.x.size()); i >= 0; --i)
    store(v.x[i], [=](Model &m) { return m.x[i]; });
  for (int i = draw(v.dm.size()); i >= 0; --i)
    for (int quarter : {0, 3})
      store(b.part(v.dm[i], "bm", quarter), [=](Model &m) { return m.dm[i][quarter]; });
  b.emit("done");
  b.jump(b.addressOf("main"));

  for (const Action &action : actions)
    action(model);
  return model.output;
}

void check(mlir::MLIRContext &context, unsigned seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  std::mt19937 random(seed);
  std::vector<Vector> input((kOutput - kInput) / kVectorBytes);
  for (Vector &vector : input)
    std::ranges::generate(vector, std::ref(random));

  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  auto outer = mlir::OpBuilder::atBlockEnd(module->getBody());
  std::vector<Vector> expected = RandomProgram(outer, seed).generate(input);
  ASSERT_TRUE(mlir::succeeded(schedule(*module, kStackTop / 4)));
  std::optional<Program> program = link(*module);
  ASSERT_TRUE(program);

  emulator::LoneCore core(program->code);
  core.write(kInput, input);
  ASSERT_NO_THROW(core.run(100'000)) << program->listing;
  ASSERT_TRUE(core.read<Vector>(kOutput, expected.size()) == expected) << program->listing;
}

TEST(RandomProgram, MatchesTheModel) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  // --gtest_random_seed chooses another batch.
  constexpr unsigned kPrograms = 60;
  unsigned first = GTEST_FLAG_GET(random_seed) * kPrograms;
  for (unsigned seed = first; seed < first + kPrograms; ++seed)
    check(context, seed);
}

} // namespace
} // namespace deploy::aie2p
