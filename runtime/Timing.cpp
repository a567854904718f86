#include "runtime/Timing.h"

#include <algorithm>

namespace warpsmith::runtime {

TimedLoop::TimedLoop(const Device &device, int iterations, Body body)
    : device(device), iterations(iterations), body(std::move(body)) {
  const Driver &driver = device.driver;
  Device::Scope scope(device);
  CUstream newStream;
  driver.check(driver.streamCreate(&newStream, CU_STREAM_DEFAULT), "creating a stream");
  stream = device.own(newStream, driver.streamDestroy);
  for (std::shared_ptr<CUevent_st> *event : {&start, &end}) {
    CUevent newEvent;
    driver.check(driver.eventCreate(&newEvent, CU_EVENT_DEFAULT), "creating an event");
    *event = device.own(newEvent, driver.eventDestroy);
  }
  if (driver.streamBeginCapture)
    capture();
}

void TimedLoop::enqueue() const {
  const Driver &driver = device.driver;
  auto record = [&](CUevent event) {
    // Without the flag, a capture turns the event into a dependency and records no time.
    driver.check(driver.streamBeginCapture
                     ? driver.eventRecordWithFlags(event, stream.get(), CU_EVENT_RECORD_EXTERNAL)
                     : driver.eventRecord(event, stream.get()),
                 "recording an event");
  };
  record(start.get());
  for (int iteration = 0; iteration < iterations; ++iteration)
    body(iteration, stream.get());
  record(end.get());
}

void TimedLoop::capture() {
  constexpr std::string_view action = "capturing a CUDA graph";
  const Driver &driver = device.driver;
  driver.check(driver.streamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
               action);
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph captured = nullptr;
  CUresult ended = driver.streamEndCapture(stream.get(), &captured);
  std::shared_ptr<CUgraph_st> nodes = device.own(captured, driver.graphDestroy);
  if (failure)
    std::rethrow_exception(failure);
  driver.check(ended, action);

  CUgraphExec executable;
  driver.check(driver.graphInstantiate(&executable, captured, 0), action);
  graph = device.own(executable, driver.graphExecDestroy);
}

double TimedLoop::replay() const {
  const Driver &driver = device.driver;
  Device::Scope scope(device);
  if (graph)
    driver.check(driver.graphLaunch(graph.get(), stream.get()), "launching a CUDA graph");
  else
    enqueue();
  device.synchronize(stream.get());
  float milliseconds = 0;
  driver.check(driver.eventElapsedTime(&milliseconds, start.get(), end.get()), "reading a time");
  return milliseconds / 1e3 / iterations;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

} // namespace warpsmith::runtime
