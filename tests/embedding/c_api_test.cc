#include "weft/c_api.h"

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;

constexpr const char* kModel = R"(weft 1
    input x: float32[batch, 2]
    parameter w = float32[2, 1] {10, 1}
    y = MatMul(x, w)
    output y)";

void ExpectFailure(weft_status status, weft_status expected,
                   const std::string& message) {
  EXPECT_EQ(status, expected);
  EXPECT_THAT(weft_error_message(), HasSubstr(message));
}

// Frees the tensor.
std::vector<float> Take(weft_tensor* tensor) {
  EXPECT_EQ(weft_tensor_dtype(tensor), WEFT_FLOAT32);
  int64_t size = 1;
  for (size_t axis = 0; axis < weft_tensor_rank(tensor); ++axis)
    size *= weft_tensor_shape(tensor)[axis];
  const auto* data = static_cast<const float*>(weft_tensor_data(tensor));
  std::vector<float> elements(data, data + size);
  weft_tensor_free(tensor);
  return elements;
}

// Frees the step.
std::vector<float> FirstResult(weft_step* step) {
  weft_tensor* result = nullptr;
  EXPECT_EQ(weft_step_result(step, 0, &result), WEFT_OK)
      << weft_error_message();
  weft_step_free(step);
  return result ? Take(result) : std::vector<float>();
}

class CApiTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(weft_program_parse(kModel, &program_), WEFT_OK);
    ASSERT_EQ(weft_scope_create(&scope_), WEFT_OK);
    ASSERT_EQ(weft_executor_create(program_, scope_, &options_, &executor_),
              WEFT_OK);
    feed_ = {"x", Lend({2, 2}, x_.data())};
  }

  // The scope goes before the executor that uses it.
  void TearDown() override {
    weft_scope_free(scope_);
    weft_program_free(program_);
    weft_executor_free(executor_);
    for (weft_tensor* tensor : lent_) weft_tensor_free(tensor);
  }

  weft_tensor* Lend(const std::vector<int64_t>& shape, const float* data) {
    EXPECT_EQ(weft_tensor_borrow(WEFT_FLOAT32, shape.data(), shape.size(), data,
                                 &lent_.emplace_back()),
              WEFT_OK);
    return lent_.back();
  }

  const std::array<float, 4> x_ = {1, 2, 3, 4};
  weft_executor_options options_ = {.size = sizeof(options_),
                                    .devices = "cpu:0-1"};
  weft_program* program_ = nullptr;
  weft_scope* scope_ = nullptr;
  weft_executor* executor_ = nullptr;
  weft_feed feed_ = {};
  std::vector<weft_tensor*> lent_;
};

TEST_F(CApiTest, RunsOnParametersThatItReadsAndReplaces) {
  EXPECT_STREQ(weft_version(), WEFT_VERSION);
  EXPECT_STREQ(weft_program_input(program_, 0), "x");
  EXPECT_STREQ(weft_program_output(program_, 0), "y");
  EXPECT_STREQ(weft_program_persistent(program_, 0), "w");
  EXPECT_EQ(weft_program_input(program_, 1), nullptr);

  weft_step* step = nullptr;
  ASSERT_EQ(weft_executor_run(executor_, &feed_, 1, nullptr, 0, &step),
            WEFT_OK);
  EXPECT_THAT(FirstResult(step), ElementsAre(12, 34));

  ASSERT_EQ(weft_scope_set(scope_, "w", Lend({2, 1}, x_.data())), WEFT_OK);
  weft_tensor* w = nullptr;
  ASSERT_EQ(weft_scope_get(scope_, "w", &w), WEFT_OK);
  EXPECT_THAT(Take(w), ElementsAre(1, 2));
  const char* fetch = "y";
  ASSERT_EQ(weft_executor_start(executor_, &feed_, 1, &fetch, 1, &step),
            WEFT_OK);
  EXPECT_THAT(FirstResult(step), ElementsAre(5, 11));
}

TEST_F(CApiTest, TrainsAndEvaluatesOnOneScope) {
  const weft_training_options how = {sizeof(how), "mse", "sgd", 0.125};
  std::array<weft_program*, 2> programs = {};
  ASSERT_EQ(weft_program_make_training(program_, &feed_, 1, &how,
                                       programs.data(), &programs[1]),
            WEFT_OK);
  const std::array<float, 2> labels = {11, 33};
  const std::array<weft_feed, 2> feeds = {
      feed_, {weft_program_input(programs[0], 1), Lend({2, 1}, labels.data())}};

  // Both errors are 1, so the gradient is (4, 6), and they become -1 and -3.5.
  std::vector<float> losses;
  for (weft_program* program : programs) {
    weft_executor* executor = nullptr;
    weft_step* step = nullptr;
    ASSERT_EQ(weft_executor_create(program, scope_, &options_, &executor),
              WEFT_OK);
    ASSERT_EQ(weft_executor_start(executor, feeds.data(), 2, nullptr, 0, &step),
              WEFT_OK);
    weft_executor_free(executor);
    losses.push_back(FirstResult(step).at(0));
  }
  EXPECT_THAT(losses, ElementsAre(FloatEq(1), FloatEq(6.625)));
  for (weft_program* program : programs) weft_program_free(program);
}

TEST_F(CApiTest, DLPackKeepsWhatIsReadOnlyAndDeletesOnTheCallersThread) {
  DLManagedTensorVersioned* managed = nullptr;
  ASSERT_EQ(weft_tensor_to_dlpack(feed_.tensor, &managed), WEFT_OK);
  EXPECT_EQ(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  static const auto kDeleter = managed->deleter;
  static std::thread::id deleted_on;
  deleted_on = {};
  managed->deleter = [](DLManagedTensorVersioned* self) {
    deleted_on = std::this_thread::get_id();
    kDeleter(self);
  };
  weft_tensor* x = nullptr;
  ASSERT_EQ(weft_tensor_from_dlpack(managed, &x), WEFT_OK);
  DLManagedTensor* unversioned = nullptr;
  ExpectFailure(weft_tensor_to_unversioned_dlpack(x, &unversioned),
                WEFT_UNSUPPORTED, "read-only");

  const weft_feed feed = {"x", x};
  weft_step* step = nullptr;
  ASSERT_EQ(weft_executor_start(executor_, &feed, 1, nullptr, 0, &step),
            WEFT_OK);
  weft_tensor_free(x);
  weft_tensor* y = nullptr;
  ASSERT_EQ(weft_step_result(step, 0, &y), WEFT_OK);
  EXPECT_TRUE(weft_step_has_ended(step));
  EXPECT_EQ(deleted_on, std::thread::id());
  weft_step_free(step);
  EXPECT_EQ(deleted_on, std::this_thread::get_id());

  ASSERT_EQ(weft_tensor_to_unversioned_dlpack(y, &unversioned), WEFT_OK);
  weft_tensor_free(y);
  ASSERT_EQ(weft_tensor_from_unversioned_dlpack(unversioned, &y), WEFT_OK);
  EXPECT_THAT(Take(y), ElementsAre(12, 34));
}

TEST_F(CApiTest, CancelsAStepThatIsStillQueued) {
  // Each try queues more steps, until the cancellation comes before the last
  // begins.
  weft_status status = WEFT_OK;
  for (int queued = 16; status == WEFT_OK && queued < 1 << 20; queued *= 2) {
    std::vector<weft_step*> steps(queued);
    for (weft_step*& step : steps) {
      ASSERT_EQ(weft_executor_start(executor_, &feed_, 1, nullptr, 0, &step),
                WEFT_OK);
    }
    weft_step_cancel(steps.back());
    status = weft_step_wait(steps.back());
    EXPECT_EQ(weft_step_wait(steps.front()), WEFT_OK);
    for (weft_step* step : steps) weft_step_free(step);
  }
  ExpectFailure(status, WEFT_CANCELLED, "cancelled");
}

TEST_F(CApiTest, FailuresAreStatusesWithAMessageForTheirThread) {
  weft_program* program = program_;
  ExpectFailure(weft_program_parse("weft 1\ny = (", &program),
                WEFT_INVALID_ARGUMENT, "line 2");
  EXPECT_EQ(program, nullptr);
  ExpectFailure(weft_program_parse("weft 99", &program), WEFT_UNSUPPORTED,
                "newer");
  ExpectFailure(weft_program_load("no such.onnx", &program), WEFT_NOT_FOUND,
                "no such.onnx");
  std::thread([] { EXPECT_STREQ(weft_error_message(), ""); }).join();

  weft_step* step = nullptr;
  ExpectFailure(weft_executor_run(executor_, nullptr, 0, nullptr, 0, &step),
                WEFT_INVALID_ARGUMENT, "not fed");
  EXPECT_EQ(weft_error_changed_state(), 0);
  const std::array<weft_feed, 2> twice = {feed_, feed_};
  ExpectFailure(
      weft_executor_run(executor_, twice.data(), 2, nullptr, 0, &step),
      WEFT_INVALID_ARGUMENT, "fed twice");

  const char* fetch = "z";
  weft_tensor* tensor = nullptr;
  ASSERT_EQ(weft_executor_start(executor_, &feed_, 1, &fetch, 1, &step),
            WEFT_OK);
  ExpectFailure(weft_step_wait(step), WEFT_NOT_FOUND, "cannot fetch 'z'");
  ExpectFailure(weft_step_result(step, 0, &tensor), WEFT_NOT_FOUND,
                "cannot fetch 'z'");
  weft_step_free(step);
  ASSERT_EQ(weft_executor_run(executor_, &feed_, 1, nullptr, 0, &step),
            WEFT_OK);
  ExpectFailure(weft_step_result(step, 1, &tensor), WEFT_NOT_FOUND,
                "no result 1");
  weft_step_free(step);
}

TEST_F(CApiTest, RefusesNullsAndNonsense) {
  weft_tensor* tensor = nullptr;
  weft_program* program = nullptr;
  weft_executor* executor = nullptr;
  const int64_t size = 2;
  for (const weft_status status : {
           weft_tensor_borrow(WEFT_FLOAT32, nullptr, 1, x_.data(), &tensor),
           weft_tensor_borrow(WEFT_FLOAT32, &size, 1, nullptr, &tensor),
           weft_tensor_borrow(WEFT_FLOAT32, &size, 1000, x_.data(), &tensor),
           weft_tensor_borrow(4, &size, 1, x_.data(), &tensor),
           weft_tensor_from_dlpack(nullptr, &tensor),
           weft_program_parse(nullptr, &program),
           weft_program_parse(kModel, nullptr),
           weft_program_make_training(nullptr, nullptr, 0, nullptr, &program,
                                      nullptr),
           weft_scope_get(scope_, nullptr, &tensor),
           weft_scope_set(scope_, "w", nullptr),
           weft_executor_create(program_, nullptr, nullptr, &executor),
           weft_executor_run(executor_, nullptr, 1, nullptr, 0, nullptr),
           weft_executor_run(nullptr, &feed_, 1, nullptr, 0, nullptr),
           weft_step_wait(nullptr),
       }) {
    EXPECT_EQ(status, WEFT_INVALID_ARGUMENT);
  }
  weft_step_cancel(nullptr);
  weft_step_free(nullptr);
}

TEST_F(CApiTest, OptionsMayComeFromALaterRelease) {
  struct {
    weft_executor_options known;
    int64_t later;
  } options = {{.size = sizeof(options), .devices = "cpu", .reduce = "reduce"},
               0};
  weft_executor* executor = nullptr;
  const auto create = [&] {
    return weft_executor_create(program_, scope_, &options.known, &executor);
  };
  EXPECT_EQ(create(), WEFT_OK);
  weft_executor_free(executor);
  options.later = 1;
  ExpectFailure(create(), WEFT_UNSUPPORTED, "newer weft");
  options.known.size = 0;
  ExpectFailure(create(), WEFT_INVALID_ARGUMENT, "size");
}

}  // namespace
