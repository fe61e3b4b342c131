//! What a run of the program needs to know of a function, beyond its model.

use serde::Deserialize;

use crate::Argument;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Run {
    /// The arguments whose product is the number of bytes that it allocates, or writes at most.
    pub size: Vec<Argument>,
    /// The least and the most that it returns.
    pub range: Option<[i64; 2]>,
    /// It returns no more than this argument.
    pub at_most: Option<Argument>,
    /// What it returns unless the search chooses otherwise. It is cut down to `at_most`.
    pub usual: i64,
    /// It returns `usual` or this, and nothing else.
    pub or: Option<i64>,
    /// Whether its signal wakes one waiting thread, and not all.
    pub wakes_one: bool,
    /// Whether its read lock waits behind a writer that is waiting.
    pub prefers_writers: bool,
    /// What `errno` is once it has failed.
    pub errno: Option<u32>,
    pub computes: Option<Routine>,
    /// What a run of a slice asks of the system for it. The executor goes by the other fields.
    pub service: Option<Service>,
    /// Values of its first argument, each with the result that it then usually has.
    pub usual_for: Vec<[i64; 2]>,
    /// A `printf` format, whose arguments are in the `va_list` after it.
    pub listed_format: Option<Argument>,
}

/// The functions that are worked out. Each takes the arguments of its namesake in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Routine {
    Strlen,
    Strnlen,
    Strcmp,
    Strncmp,
    Memcmp,
    Strcpy,
    Stpcpy,
    Strncpy,
    Strcat,
    Strchr,
    Strrchr,
    Strstr,
    Memchr,
    Strdup,
    Strndup,
    Strncat,
    Strcasecmp,
    Strncasecmp,
    Strspn,
    Strcspn,
    Strpbrk,
    Strtok,
    StrtokR,
    Strsep,
    Sprintf,
    Snprintf,
    Vsprintf,
    Vsnprintf,
    Sscanf,
    Atoi,
    Strtol,
    /// Or `atof`, which has no second argument.
    Strtod,
    Tolower,
    Toupper,
    Abs,
    Qsort,
    Bsearch,
    Setjmp,
    Longjmp,
    ThrdJoin,
    SemGetvalue,
    PthreadKeyCreate,
    PthreadKeyDelete,
    Pipe,
    Read,
    /// A clock that returns a number in `range`.
    Time,
    /// A clock that fills what its model writes: seconds, and a fraction in `range`.
    ClockGettime,
    Sqrt,
    Pow,
    Log,
    Log2,
    Log10,
    Exp,
    /// The tables of glibc's `<ctype.h>`, and whether a character is of the class that `usual` has the bit of.
    ClassTable,
    LowerTable,
    UpperTable,
    IsClass,
    /// What `pthread_cleanup_push` and `pthread_cleanup_pop` call, and what goes on after a handler.
    PushCleanup,
    PopCleanup,
    NextCleanup,
    /// No other thread has a turn between the two.
    AtomicBegin,
    AtomicEnd,
    /// Its arguments fix its result, which a run has to make up.
    Guess,
    /// The size of the object that its argument points at.
    ObjectSize,
    ErrnoLocation,
    OwnHandle,
    /// Whether its two arguments are.
    Equal,
    /// Lets other threads run.
    Yield,
    /// Is called when an assertion has failed.
    Fail,
    /// Drops the runs in which its argument is zero.
    Assume,
    /// Does what a run cannot follow, so that the thread ends there.
    Unsupported,
}

/// Each takes the arguments of the function of POSIX or Linux that it is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    Open,
    Access,
    Stat,
    /// `fstat`.
    StatDescriptor,
    Rename,
    Unlink,
    MakeFolder,
    /// `opendir`.
    OpenFolder,
    /// `readdir`.
    ReadFolder,
    /// `fopen`, `fdopen`, `fclose`, `fread` and `feof`.
    OpenStream,
    AdoptStream,
    CloseStream,
    ReadStream,
    StreamEnd,
    /// Any other call that changes the position of a stream.
    MoveStream,
    Bind,
    Connect,
    /// `getsockname`.
    SocketName,
    Shutdown,
    /// `getaddrinfo`.
    AddressInfo,
    /// `htons` and its kin.
    SwapBytes,
    /// `exit`, which runs the handlers that were registered for it.
    Exit,
    /// `mmap`.
    Map,
    Close,
    /// `dup`.
    Duplicate,
    /// `fcntl` and `ioctl`.
    Control,
    /// `lseek`.
    Seek,
    Read,
    /// `pread`.
    ReadAt,
    Write,
    /// `pwrite`.
    WriteAt,
    Pipe,
    SocketPair,
    /// `eventfd`.
    Counter,
    /// Any call that opens something outside the process.
    Socket,
    Listen,
    Accept,
    Poll,
    Select,
    Epoll,
    EpollControl,
    EpollWait,
    Signal,
    Sigaction,
    Sigwait,
    Sigwaitinfo,
    /// `pthread_kill`, which only a thread in `sigwait` notices.
    SignalThread,
    /// `pthread_cancel`, of which a run only knows that it may end a wait.
    CancelThread,
    /// `pthread_rwlockattr_setkind_np`.
    ReadLockKind,
    /// `getenv`.
    Environment,
    /// `memmove` and `memset`, for the characters of the stand-ins' strings.
    Move,
    Fill,
    /// Waits while the word at its first argument equals its second, as a futex does, and returns 1.
    Await,
    /// The members of `std::string` that find characters.
    Search,
}
