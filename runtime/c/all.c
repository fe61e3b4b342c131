// The native runtime, as one unit, so that its hooks inline what they call.
//
// Only the hooks and the functions that it takes the place of are exported. Those are weak, so a
// program that defines its own keeps them.

#define _GNU_SOURCE
#include "runtime.h"

#include "system.c"   // system calls, time, and what the kernel says of a thread
#include "shadow.c"   // what is known of each address
#include "trace.c"    // the file that the trace goes to
#include "books.c"    // in an enforced run: who holds which lock, and who waits for what
#include "turns.c"    // in an enforced run: giving each thread its turn
#include "steps.c"    // in an enforced run: the hooks, and the calls that are replaced
#include "sites.c"    // call stacks, and their numbers
#include "record.c"   // which accesses become events
#include "holds.c"    // delaying a thread until the others have gone first
#include "faults.c"   // telling that an access is a fault, and whose
#include "accesses.c" // the hooks of loads, stores and scopes
#include "heap.c"     // malloc and free
#include "locks.c"    // locks and condition variables
#include "sleeps.c"   // sleeps and futexes
#include "hangs.c"    // telling a deadlock
#include "threads.c"  // spawns and joins
#include "start.c"    // the start of the process, forks, and its end
