// libwarpsmith itself, with the simulator as its plug-in.

#include <gtest/gtest.h>
#include <warpsmith.h>

namespace {

struct CApi : testing::Test {
  void SetUp() override {
    ASSERT_EQ(ws_load(FIXTURE, "sim", &model), WS_OK) << ws_last_error();
    ASSERT_EQ(ws_device_alloc(model, 4096, reinterpret_cast<void **>(&memory)), WS_OK);
  }

  void TearDown() override {
    EXPECT_EQ(ws_device_free(model, memory), WS_OK);
    ws_unload(model);
  }

  ws_model *model = nullptr;
  char *memory = nullptr;
  const int64_t shape[1] = {2};
};

} // namespace

TEST_F(CApi, DescribesTheModel) {
  EXPECT_STREQ(ws_target(model), "sm_80");
  const ws_tensor_info *ids = ws_input_info(model, 1);
  EXPECT_STREQ(ids->name, "in/ids");
  EXPECT_EQ(ids->type, WS_I64);
  EXPECT_EQ(ids->shape[0], -1);
  EXPECT_STREQ(ids->shape_text[0], "n");
  EXPECT_EQ(ws_input_info(model, 2), nullptr);
  EXPECT_STREQ(ws_type_name(ws_output_info(model, 0)->type), "bf16");
}

TEST_F(CApi, ServesMisalignedTensors) {
  const float x[] = {1, 2};
  const int64_t ids[] = {-1, 4};
  ws_tensor inputs[] = {{memory + 1, WS_F32, 1, shape}, {memory + 99, WS_I64, 1, shape}};
  ws_tensor output = {memory + 201, WS_BF16, 1, shape};
  ASSERT_EQ(ws_copy_to_device(model, inputs[0].data, x, sizeof x), WS_OK);
  ASSERT_EQ(ws_copy_to_device(model, inputs[1].data, ids, sizeof ids), WS_OK);

  size_t bytes;
  ASSERT_EQ(ws_workspace_size(model, inputs, 2, &output, 1, &bytes), WS_OK);
  ASSERT_EQ(ws_run(model, inputs, 2, &output, 1, memory + 256, bytes, nullptr), WS_OK);
  uint16_t y[2];
  ASSERT_EQ(ws_copy_to_host(model, y, output.data, sizeof y), WS_OK);
  EXPECT_EQ(y[0], 0x3f80);
  EXPECT_EQ(y[1], 0x4100);
}

TEST_F(CApi, SaysWhoseFaultAFailureIs) {
  ws_model *other = model;
  EXPECT_EQ(ws_load(FIXTURE "/sm_80", "sim", &other), WS_ERROR_BUNDLE);
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(ws_load(FIXTURE, "sim:sm_1", &other), WS_ERROR_DEVICE);
  EXPECT_EQ(ws_load(nullptr, "sim", &other), WS_ERROR_ARGUMENT);
  EXPECT_STREQ(ws_last_error(), "the argument 'path' is null");

  ws_tensor inputs[] = {{memory, WS_F32, 1, shape}, {memory, 99, 1, shape}};
  EXPECT_EQ(ws_run(model, inputs, 2, nullptr, 0, nullptr, 0, nullptr), WS_ERROR_ARGUMENT);
  EXPECT_STREQ(ws_last_error(), "inputs[1] has type 99, which is not a ws_type");
  EXPECT_EQ(ws_run(nullptr, nullptr, 0, nullptr, 0, nullptr, 0, nullptr), WS_ERROR_ARGUMENT);
}
