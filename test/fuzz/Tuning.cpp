#include "compiler/arbiter/Records.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return fuzz::allowingRefusal(data, size, [](std::string_view text) {
    for (const arbiter::Record &record : arbiter::parseRecords(text, "tuning.jsonl").records)
      fuzz::expect(0 <= record.first && record.first <= record.last, "a bucket is not empty");
  });
}
