//! What a run of the program needs to know of a function, beyond its model.

use serde::Deserialize;

use crate::{Argument, Model};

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
    pub prefers_writers: Option<bool>,
    /// What `errno` is once it has failed.
    pub errno: Option<u32>,
    pub computes: Option<Routine>,
    /// What a run asks of the system for it. Where the executor does not know that, it goes by the other fields.
    pub service: Option<Service>,
    /// Values of its first argument, each with the result that it then usually has.
    pub usual_for: Vec<[i64; 2]>,
    /// Whether the same arguments always give the same result.
    pub stable: bool,
    /// Whether the text that it writes ends within its `size`.
    pub terminates: bool,
    /// Whether a thread that has been cancelled ends in it.
    pub cancels: bool,
    /// Whether the program can send itself data or a signal by it.
    pub channel: bool,
    /// Whether it does what only runs follow, so that a schedule of the solver's which passes it is only possible.
    pub only_runs: bool,
    /// Whether a thread that canary does not run may end any wait from then on.
    pub ends_any_wait: bool,
}

impl Run {
    /// Whether a run knows more of its result than its model and its range say.
    pub fn is_worked_out(&self) -> bool {
        self.computes.is_some() || self.service.is_some() || self.at_most.is_some() || self.stable
    }

    /// Whether its documentation allows any result that a run gives it.
    pub fn is_bounded(&self) -> bool {
        self.range.is_some() || self.or.is_some()
    }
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
    Asprintf,
    Vasprintf,
    Sscanf,
    Atoi,
    Strtol,
    /// Or `strtof`, or `atof`, which has no second argument.
    Strtod,
    Tolower,
    Toupper,
    Abs,
    Ffs,
    /// These two have stand-ins, and so give only a guess for a function of the user's.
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
    Exp2,
    Cbrt,
    Hypot,
    Sin,
    Cos,
    Tan,
    Atan,
    Atan2,
    Floor,
    Ceil,
    Round,
    Trunc,
    Fmod,
    Fmin,
    Fmax,
    Fork,
    /// Whether a weak compare-exchange fails for no reason.
    Spurious,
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
    /// Its arguments fix its result, which a run has to make up unless they are from outside anyway.
    Guess,
    /// The same, whatever its arguments are, since only some results can be.
    MakeUp,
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

impl Routine {
    /// Whether its arguments alone decide what it gives.
    pub fn is_determined(self) -> bool {
        use Routine::*;
        !matches!(
            self,
            Setjmp
                | Longjmp
                | ThrdJoin
                | SemGetvalue
                | PthreadKeyCreate
                | PthreadKeyDelete
                | Pipe
                | Read
                | Time
                | ClockGettime
                | Fork
                | Spurious
                | PushCleanup
                | PopCleanup
                | NextCleanup
                | AtomicBegin
                | AtomicEnd
                | ObjectSize
                | ErrnoLocation
                | OwnHandle
                | Yield
                | Fail
                | Assume
                | Unsupported
        )
    }

    /// For the kin of `sprintf`: where the format is, unless the model says, and whether a `va_list` follows it.
    pub fn format(self, model: &Model) -> (Argument, bool) {
        let usual = if matches!(self, Self::Snprintf | Self::Vsnprintf) { 2 } else { 1 };
        let is_listed = matches!(self, Self::Vsprintf | Self::Vsnprintf | Self::Vasprintf);
        (model.format.or(model.listed_format).unwrap_or(usual), is_listed)
    }

    /// What a function of `<math.h>` gives, for floats of 32 or 64 bits. `None` for any other routine.
    pub fn of_floats(self, arguments: [u64; 2], bits: u8) -> Option<u64> {
        use Routine::*;
        let [x, y] = arguments.map(|word| match bits {
            32 => f64::from(f32::from_bits(word as u32)),
            _ => f64::from_bits(word),
        });
        let result = match self {
            Sqrt => x.sqrt(),
            Pow => x.powf(y),
            Log => x.ln(),
            Log2 => x.log2(),
            Log10 => x.log10(),
            Exp => x.exp(),
            Exp2 => x.exp2(),
            Cbrt => x.cbrt(),
            Hypot => x.hypot(y),
            Sin => x.sin(),
            Cos => x.cos(),
            Tan => x.tan(),
            Atan => x.atan(),
            Atan2 => x.atan2(y),
            Floor => x.floor(),
            Ceil => x.ceil(),
            Round => x.round(),
            Trunc => x.trunc(),
            Fmod => x % y,
            Fmin => x.min(y),
            Fmax => x.max(y),
            _ => return None,
        };
        Some(if bits == 32 { (result as f32).to_bits().into() } else { result.to_bits() })
    }
}

impl Service {
    /// The argument that is the number of the signal, if it sends one.
    pub fn sent_signal(self) -> Option<Argument> {
        match self {
            Self::SignalSelf => Some(0),
            Self::SignalThread | Self::SignalProcess => Some(1),
            _ => None,
        }
    }

    /// Whether it takes in data or a signal, and may wait for that.
    pub fn receives(self) -> bool {
        use Service::*;
        matches!(
            self,
            Read | ReadAt
                | ReadStream
                | ScanStream
                | StreamEnd
                | Accept
                | Poll
                | Select
                | EpollWait
                | Sigwait
                | Sigwaitinfo
                | Sigsuspend
        )
    }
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
    /// Any other call that reads a stream, and any that only changes its position.
    ScanStream,
    MoveStream,
    /// `tmpfile` and `fmemopen`, whose bytes are all the program's own.
    OwnStream,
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
    /// `mmap` and `munmap`.
    Map,
    Unmap,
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
    /// Waits until the handler of a signal has run.
    Sigsuspend,
    /// `pthread_kill`, which only a thread in `sigwait` notices.
    SignalThread,
    /// `raise` and `kill`.
    SignalSelf,
    SignalProcess,
    /// `pthread_cancel`, `pthread_setcancelstate` and `pthread_setcanceltype`.
    CancelThread,
    CancelState,
    CancelType,
    /// `pthread_mutexattr_setrobust`.
    Robust,
    /// A future of a task waits here.
    Suspend,
    /// `pthread_rwlockattr_setkind_np`.
    ReadLockKind,
    /// `getenv`, `setenv` and `unsetenv`.
    Environment,
    SetEnvironment,
    UnsetEnvironment,
    /// `memmove` and `memset`, for the characters of the stand-ins' strings.
    Move,
    Fill,
    /// Waits while the word at its first argument equals its second, as a futex does, and returns 1.
    Await,
    /// The members of `std::string` that find characters.
    Search,
}
