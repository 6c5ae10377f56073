// The runtime's API, on the device that DEPLOY_DEVICE names.
#include "runtime/test/CopyBundle.h"

#include <gmock/gmock.h>

#include <fstream>
#include <thread>

namespace deploy::runtime::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SessionTest : public testing::Test {
protected:
  static void expectCopy(const RunResult &result, float first, int64_t rows = 3) {
    EXPECT_EQ(floatsOf(result.outputs.at("y")), floatsOf(countingInputs(first, rows).at("x")));
  }

  CopyBundle bundle;
  Session session{bundle.write(), sharedDevice()};
};

size_t residentPages() {
  size_t total = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident;
}

TEST(DeviceTest, ListsDevicesThatOpen) {
  std::vector<std::string> names = Device::list();
  EXPECT_THAT(names, testing::Contains(sharedDevice().name()));
  EXPECT_EQ(names.back(), "emulator");
  EXPECT_TRUE(Device::open("emulator").isEmulator());
  EXPECT_EQ(Device::open("auto").isEmulator(), names.size() == 1);
  EXPECT_THROW(Device::open("npu:99"), DeviceError);
  EXPECT_THROW(Device::open("gpu"), InputError);
  EXPECT_THROW(Device::open("npu:x"), InputError);
}

TEST(DeviceTest, TensorsMakeTheRoundTripAndOutliveTheirDevice) {
  Tensor onDevice = Device::open().upload(Tensor::of({2, 2}, std::vector<int16_t>{1, -2, 3, -4}));
  EXPECT_TRUE(onDevice.isOnDevice());
  EXPECT_EQ(onDevice.type(), ElementType::Int16);
  EXPECT_THAT(onDevice.shape(), ElementsAre(2, 2));
  EXPECT_EQ(onDevice.size(), 4U);
  const Tensor back = onDevice.toHost();
  EXPECT_FALSE(back.isOnDevice());
  EXPECT_THAT(back.values<int16_t>(), ElementsAre(1, -2, 3, -4));
  EXPECT_EQ(sharedDevice().upload(Tensor()).toHost().size(), 0U);
}

TEST_F(SessionTest, RunsAndReports) {
  const RunResult result = session.run(countingInputs(1));
  expectCopy(result, 1);
  EXPECT_THAT(result.outputs.at("weights").values<int32_t>(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(result.statistics.dispatches, 1);
  EXPECT_GT(result.statistics.deviceUs, 0);
  EXPECT_EQ(result.statistics.isEstimate,
            sharedDevice().isEmulator() || std::getenv("DEPLOY_STANDIN_ROOT"));
}

TEST_F(SessionTest, PicksTheVariantByShape) {
  expectCopy(session.run(countingInputs(7, 2)), 7, 2);
  EXPECT_THAT(
      [&] { session.run(countingInputs(0, 4)); },
      ThrowsMessage<InputError>(AllOf(HasSubstr("4x5"), HasSubstr("3x5"), HasSubstr("2x5"))));
}

TEST_F(SessionTest, NamesAWrongOrMissingInput) {
  EXPECT_THAT([&] { session.run({}); }, ThrowsMessage<InputError>(HasSubstr("\"x\" is missing")));
  EXPECT_THAT([&] { session.submit({{"z", Tensor()}}); },
              ThrowsMessage<InputError>(HasSubstr("no input \"z\"")));
}

TEST_F(SessionTest, KeepsStateUntilItIsReset) {
  EXPECT_THAT(floatsOf(session.run(countingInputs(5)).outputs.at("previous")), Each(1.0F));
  EXPECT_EQ(floatsOf(session.run(countingInputs(9)).outputs.at("previous")),
            floatsOf(countingInputs(5).at("x")));
  session.resetState();
  EXPECT_THAT(floatsOf(session.run(countingInputs(5)).outputs.at("previous")), Each(1.0F));
}

TEST_F(SessionTest, GivesOutputsThatAreInputsAliasesOrConstants) {
  bundle::Variant &variant = bundle.manifest.variants[0];
  TensorInfo constant = {"c", ElementType::Int32, {4}};
  variant.constants = {{constant, "constants.bin"}};
  variant.aliases = {{"again", "y"}};
  variant.outputs = {variant.inputs[0], constant, {"again", ElementType::Float32, {3, 5}}};
  TensorMap inputs = countingInputs(2);
  const TensorMap outputs = Session(bundle.write(), sharedDevice()).run(inputs).outputs;
  EXPECT_EQ(floatsOf(outputs.at("x")), floatsOf(inputs["x"]));
  EXPECT_NE(outputs.at("x").bytes().data(), inputs["x"].bytes().data());
  EXPECT_EQ(floatsOf(outputs.at("again")), floatsOf(inputs["x"]));
  EXPECT_THAT(outputs.at("c").values<int32_t>(), ElementsAre(1, 2, 3, 4));
}

TEST_F(SessionTest, ChainsRunsThroughDeviceTensors) {
  Tensor x = sharedDevice().upload(countingInputs(3).at("x"));
  Tensor y = session.run({{"x", x}}, {.outputsOnDevice = true}).outputs.at("y");
  EXPECT_TRUE(y.isOnDevice());
  expectCopy(session.run({{"x", y}}), 3);
}

TEST_F(SessionTest, SubmittedRunsEndInOrder) {
  std::vector<PendingRun> runs;
  runs.reserve(20);
  for (int index = 0; index < 20; ++index)
    runs.push_back(session.submit(countingInputs(float(index))));
  EXPECT_EQ(floatsOf(runs.back().wait(60s).outputs.at("previous")).front(), 18);
  for (int index = 0; index < 20; ++index) {
    EXPECT_TRUE(runs[index].poll());
    expectCopy(runs[index].wait(), float(index));
  }
}

TEST_F(SessionTest, AWaitThatTimesOutCanBeRepeated) {
  // Queueing is far quicker than running, so a backlog soon builds up.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    PendingRun run = session.submit(countingInputs(4));
    try {
      run.wait(0ms);
    } catch (const TimeoutError &) {
      return expectCopy(run.wait(), 4);
    }
  }
  FAIL() << "no wait timed out";
}

TEST_F(SessionTest, ClosingWaitsForSubmittedRuns) {
  PendingRun run = Session(bundle.write(), sharedDevice()).submit(countingInputs(6));
  EXPECT_TRUE(run.poll());
  expectCopy(run.wait(), 6);
}

TEST_F(SessionTest, ThreadsShareSessionsAndADevice) {
  Session other(bundle.write(), sharedDevice());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int index = 0; index < 4; ++index)
    threads.emplace_back([&, index] {
      for (int run = 0; run < 20; ++run) {
        auto first = float(index * 20 + run);
        expectCopy((index % 2 != 0 ? session : other).run(countingInputs(first)), first);
      }
    });
}

TEST_F(SessionTest, RunsOnEveryDeviceAtOnce) {
  std::vector<Session> sessions;
  for (const std::string &name : Device::list())
    sessions.emplace_back(bundle.write(), Device::open(name));
  for (Session &each : sessions)
    expectCopy(each.run(countingInputs(8)), 8);
}

TEST_F(SessionTest, MemoryStaysFlatOverTenThousandRuns) {
  TensorMap inputs = countingInputs(1);
  auto runMany = [&](int count) {
    for (int run = 0; run < count; ++run)
      run % 2 != 0 ? session.run(inputs) : session.submit(inputs).wait();
    return residentPages();
  };
  size_t before = runMany(500);
  // Less than 100 bytes a run.
  EXPECT_LT(runMany(10000), before + 240);
}

TEST_F(SessionTest, RefusesADamagedFileByName) {
  std::filesystem::path folder = bundle.write();
  writeFile(folder / "constants.bin", std::vector<uint8_t>(16));
  EXPECT_THAT([&] { Session(folder, sharedDevice()); },
              ThrowsMessage<InputError>(HasSubstr("constants.bin")));
}

TEST_F(SessionTest, AnEmulatorFaultNamesTheNode) {
  bundle.manifest.buffer(bundle::BufferId::Constants) = {.bytes = 8};
  Session faulty(bundle.write(), Device::open("emulator"));
  EXPECT_THAT([&] { faulty.run(countingInputs(1)); },
              ThrowsMessage<DeviceError>(HasSubstr("\"WeightsNode\"")));
}

} // namespace
} // namespace deploy::runtime::test
