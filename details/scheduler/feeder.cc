#include "weft/details/scheduler/feeder.h"

#include "weft/platform/error.h"
#include "weft/platform/tuning.h"

namespace weft::details {

Feeder::Feeder(int stream) {
  try {
    thread_ = std::thread([this, stream] { Serve(stream); });
  } catch (...) {
    RethrowWithContext(StrCat("starting a thread for stream ", stream));
  }
}

Feeder::~Feeder() {
  tasks_ = nullptr;
  requests_.Add(1);
  thread_.join();
}

void Feeder::Start(StreamTasks& tasks) {
  tasks_ = &tasks;
  requests_.Add(1);
}

void Feeder::Serve(int stream) {
  while (true) {
    while (requests_.value() == 0) requests_.WaitWhile(0, tuning::kFeederSpin);
    requests_.Add(-1);
    if (tasks_ == nullptr) return;
    tasks_->Feed(stream);
  }
}

}  // namespace weft::details
