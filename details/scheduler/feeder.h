// The thread that queues one stream's work, step after step. It is outside the
// pool because a driver call may block, and stays with its stream because
// drivers keep state per thread.

#ifndef WEFT_DETAILS_SCHEDULER_FEEDER_H_
#define WEFT_DETAILS_SCHEDULER_FEEDER_H_

#include <thread>

#include "weft/details/scheduler/stream_tasks.h"
#include "weft/platform/wait.h"

namespace weft::details {

class Feeder {
 public:
  explicit Feeder(int stream);
  ~Feeder();

  // Has the thread call tasks.Feed(), once the last step is over.
  void Start(StreamTasks& tasks);

 private:
  void Serve(int stream);

  StreamTasks* tasks_ = nullptr;  // Null asks the thread to end.
  WaitableCounter requests_;
  std::thread thread_;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_SCHEDULER_FEEDER_H_
