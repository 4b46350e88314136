// The door to MPI. It shows no MPI type, and MPI's library, which must have the
// standard ABI of MPI 5, is loaded only when a group is joined. It is the one
// that the program is linked with, or else the file that $WEFT_MPI_LIBRARY
// names, or else libmpi_abi.so.1.
//
// A group is for one thread at a time, and executors share its ownership.

#ifndef WEFT_PLATFORM_MPI_MPI_GROUP_H_
#define WEFT_PLATFORM_MPI_MPI_GROUP_H_

#include <memory>
#include <optional>

#include "weft/platform/process_group.h"

// What MPI_Comm points to in the standard ABI.
struct MPI_ABI_Comm;

namespace weft {

// Joining is collective, and so is destroying a group that is not broken: both
// wait for every process, with no deadline.
class MpiGroup : public ProcessGroup {
 public:
  // Among the processes on this host.
  virtual int host_rank() const = 0;
  virtual int host_size() const = 0;

  // Ends every process of the job. It is the only way out of a broken group.
  [[noreturn]] virtual void Abort(int status) = 0;
};

// How many processes a launcher such as mpiexec or srun started, going by the
// environment; 1 with no launcher. Does not touch MPI.
int LaunchedProcesses();

// Its answer under a launcher that tells the number only to MPI.
inline constexpr int kUntoldProcesses = 0;

// Joins all the processes of the job, after starting MPI if nothing has. The
// group then also finalizes it, unless it is broken. Throws kUnavailable if
// there is no usable library, or if that sees another number of processes than
// the launcher started.
std::shared_ptr<MpiGroup> JoinMpi();

// Joins the processes of the caller's MPI_Comm, which is duplicated. MPI must
// have been started with MPI_THREAD_SERIALIZED or more, and outlive the group.
// Rounds call it from threads of weft's, so to call it meanwhile takes
// MPI_THREAD_MULTIPLE.
std::shared_ptr<MpiGroup> JoinMpi(MPI_ABI_Comm* communicator);

}  // namespace weft

#endif  // WEFT_PLATFORM_MPI_MPI_GROUP_H_
