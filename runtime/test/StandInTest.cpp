// The XRT plugin against the driver's limits and faults, which only the stand-in NPU can provoke.
#include "runtime/Drivers.h"
#include "runtime/test/CopyBundle.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace deploy::runtime::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class StandInTest : public testing::Test {
protected:
  void SetUp() override {
    if (!std::getenv("DEPLOY_STANDIN_ROOT"))
      GTEST_SKIP() << "this needs the stand-in NPU";
  }
  void TearDown() override { unsetenv("DEPLOY_STANDIN_FAULT"); }

  static void expectToWork(Session &session) {
    TensorMap inputs = countingInputs(11);
    EXPECT_EQ(floatsOf(session.run(inputs).outputs.at("y")), floatsOf(inputs["x"]));
  }

  CopyBundle bundle;
};

TEST_F(StandInTest, ASessionRecoversFromEachFault) {
  Session session(bundle.write(), sharedDevice());
  for (auto [fault, message] : {std::pair{"error", "failed"},
                                {"timeout", "timed out"},
                                {"hang", "timed out"},
                                {"reset", "aborted"}}) {
    SCOPED_TRACE(fault);
    setenv("DEPLOY_STANDIN_FAULT", fault, 1);
    EXPECT_THAT([&] { session.submit(countingInputs(1)).wait(); },
                ThrowsMessage<DeviceError>(HasSubstr(message)));
    unsetenv("DEPLOY_STANDIN_FAULT");
    expectToWork(session);
  }
}

TEST_F(StandInTest, AnotherSessionRecoversFromAReset) {
  Session culprit(bundle.write(), sharedDevice()), bystander(bundle.write(), sharedDevice());
  setenv("DEPLOY_STANDIN_FAULT", "reset", 1);
  EXPECT_THROW(culprit.run(countingInputs(1)), DeviceError);
  unsetenv("DEPLOY_STANDIN_FAULT");
  EXPECT_THROW(bystander.run(countingInputs(1)), DeviceError);
  expectToWork(bystander);
}

TEST_F(StandInTest, TheSeventeenthContextIsRefused) {
  std::vector<Session> sessions;
  while (sessions.size() < 16)
    sessions.emplace_back(bundle.write(), sharedDevice());
  EXPECT_THAT([&] { Session(bundle.write(), sharedDevice()); },
              ThrowsMessage<DeviceError>(HasSubstr("an NPU has 16")));
  sessions.pop_back();
  expectToWork(sessions.emplace_back(bundle.write(), sharedDevice()));
}

TEST_F(StandInTest, StreamsMustFitTheHeap) {
  std::shared_ptr<Driver> driver = openDriver("npu", {});
  const Bytes &xclbin = bundle.files[bundle::kXclbinFile];
  std::unique_ptr<Design> first = driver->load(xclbin, {Bytes(40 << 20)});
  EXPECT_THAT([&] { driver->load(xclbin, {Bytes(40 << 20)}); },
              ThrowsMessage<DeviceError>(HasSubstr("64 MiB heap")));
  first.reset();
  EXPECT_NO_THROW(driver->load(xclbin, {Bytes(40 << 20)}));
}

TEST_F(StandInTest, AForgottenSyncShows) {
  constexpr size_t kBytes = 256;
  std::shared_ptr<Driver> driver = openDriver("npu", {});
  std::unique_ptr<Design> design =
      driver->load(bundle.files[bundle::kXclbinFile], {bundle.files["stream.bin"]});
  std::unique_ptr<DeviceBuffer> in = driver->allocate(kBytes), out = driver->allocate(kBytes),
                                rest = driver->allocate(kBytes);
  auto copy = [&](uint8_t value, bool syncIn, bool syncOut) {
    in->bytes()[0] = value;
    in->syncToDevice(0, syncIn ? kBytes : 0);
    design->dispatch(0, std::array{in.get(), out.get(), rest.get(), rest.get(), rest.get()});
    out->syncFromDevice(0, syncOut ? kBytes : 0);
    return out->bytes()[0];
  };
  EXPECT_EQ(copy(1, true, true), 1);
  EXPECT_EQ(copy(2, false, true), 1);
  EXPECT_EQ(copy(3, true, false), 1);
  EXPECT_THAT([&] { design->dispatch(0, std::vector(6, in.get())); },
              ThrowsMessage<InputError>(HasSubstr("takes 5 buffers")));
}

} // namespace
} // namespace deploy::runtime::test
