// Rust's standard library. rustc promises no layout, so these offsets are those of the releases that
// `docs/usage.md` names, and the cases in `tests/cases/rust` fail if one moves.

// The vtable of a `dyn FnOnce` has `call_once` at byte 24, and that of a `dyn FnMut` `call_mut` at 32.
typedef struct { size_t has_failed; void *handle; } Spawned;

STAND_IN("std::sys::thread::unix::Thread::new/2", Spawned new_thread(size_t stack, void *init)) {
    size_t handle;
    spawn(&handle, POINTER(POINTER(init, 16), 24), POINTER(init, 8));
    return (Spawned){0, (void *)handle};
}

// The size of a thread's stack has been read from the environment already.
const size_t stack_size __asm__("std::thread::lifecycle::spawn_unchecked::{closure#0}::MIN") = 1;
const size_t panic_count __asm__("std::panicking::panic_count::GLOBAL_PANIC_COUNT") = 0;

// So have the keys of a `HashMap`'s hasher: two words, and then a byte that says that they are there.
_Thread_local size_t hasher_keys[3] __asm__("std::hash::random::RandomState::new::KEYS::{K#0}::{closure#1}::__RUST_STD_INTERNAL_VAL") = {0, 0, 1};

STAND_IN("std::panic::resume_unwind", _Noreturn void resume_unwind(void)) { throw(); }

// The payload of a panic is a `Box<dyn Any>` of nothing.
typedef struct { const void *data, *vtable; } Payload;
static const size_t empty_vtable[4] __asm__("canary.payload") = {0, 0, 1};

STAND_IN("std::panicking::catch_unwind::cleanup", Payload payload(void)) {
    return (Payload){empty_vtable, empty_vtable};
}

// A `Once` is zero when it is complete. The closure may change the state that it is given.
STAND_IN("std::sys::sync::once::futex::Once::call", void once(unsigned *state, bool forces, void *closure, void *vtable)) {
    lock(state);
    if (*state) {
        unsigned outcome[2] = {0, 0};
        ((void (*)(void *, void *))POINTER(vtable, 32))(closure, outcome);
        *state = outcome[0];
    }
    unlock(state);
}

STAND_IN("std::sys::sync::once::futex::Once::wait", void wait_for_once(unsigned *state)) {
    if (*state) block();
}

// Who has arrived, the generation, and who is expected.
STAND_IN("std::sync::barrier::Barrier::wait", bool barrier_wait(void *barrier)) {
    size_t generation = WORD(barrier, 16);
    if (ADD(WORD(barrier, 8), 1) + 1 < WORD(barrier, 24)) {
        if (WORD(barrier, 16) == generation && !await_change(&WORD(barrier, 16), generation)) block();
        return false;
    }
    WORD(barrier, 8) = 0;
    WORD(barrier, 16) = generation + 1;
    return true;
}

// A `RawVec` is its capacity and its pointer.
STAND_IN("alloc::raw_vec::RawVecInner::reserve::do_reserve_and_handle", void grow(void *vector, size_t length, size_t added)) {
    size_t old = WORD(vector, 0), doubled = old < 2 ? 4 : 2 * old;
    POINTER(vector, 8) = realloc(old ? POINTER(vector, 8) : NULL, 1);
    WORD(vector, 0) = length + added < doubled ? doubled : length + added;
}

STAND_IN("alloc::raw_vec::RawVec::grow_one", void grow_one(void *vector)) { grow(vector, 0, 0); }

// A `HashMap` looks at the tags of sixteen buckets at once, with these instructions of SSE2.
#define SSE2(name) "core::core_arch::x86::sse2::" name
#define LOW_BITS 0x7f7f7f7f7f7f7f7f

STAND_IN(SSE2("_mm_set1_epi8"), void repeat_byte(size_t *result, unsigned char byte)) {
    result[0] = result[1] = byte * 0x0101010101010101u;
}

// The top bit of each byte that is zero.
#define ZERO_BYTES(word) ~((((word) & LOW_BITS) + LOW_BITS) | (word) | LOW_BITS)

STAND_IN(SSE2("_mm_cmpeq_epi8"), void compare_bytes(size_t *result, const size_t *one, const size_t *other)) {
    size_t low = ZERO_BYTES(one[0] ^ other[0]), high = ZERO_BYTES(one[1] ^ other[1]);
    result[0] = low | (low - (low >> 7));
    result[1] = high | (high - (high >> 7));
}

#define TOP_BITS(word) (((word) & ~LOW_BITS) * 0x0002040810204081u >> 56)

STAND_IN(SSE2("_mm_movemask_epi8"), int top_bits(const size_t *bytes)) {
    return TOP_BITS(bytes[0]) | TOP_BITS(bytes[1]) << 8;
}

// Formatting is compiled ahead of time, so a value counts as used where it is made an argument.
STAND_IN("core::fmt::rt::Argument::new_display", void format(void *argument, void *value)) { use(value); }

STAND_IN("core::fmt::rt::Argument::new_display<&>", void format_target(void *argument, void **pointer)) { use(*pointer); }

STAND_IN("core::fmt::rt::Argument::new_display<alloc::string::String>", void format_elements(void *argument, void *vector)) {
    use(POINTER(vector, 8));
}

#define FORMAT(name, like) "core::fmt::rt::Argument::new_" name, "core::fmt::rt::Argument::new_display" like
#define SAME(...) ALSO(__VA_ARGS__)
SAME(FORMAT("debug", ""), format_debug);
SAME(FORMAT("lower_hex", ""), format_hex);
SAME(FORMAT("debug<&>", "<&>"), format_debug_target);
SAME(FORMAT("display<alloc::boxed::Box>", "<&>"), format_box);
SAME(FORMAT("debug<alloc::boxed::Box>", "<&>"), format_debug_box);
SAME(FORMAT("debug<alloc::string::String>", "<alloc::string::String>"), format_debug_string);
SAME(FORMAT("debug<alloc::vec::Vec>", "<alloc::string::String>"), format_debug_vector);

// A channel is a queue of slots, one for each message. `start_send` reserves a slot, and takes the
// lock that the library's `write` gives up once the message is in it. The token carries the slot to
// `write` and `read`. The words below start out as zeros, and the queue lies past the channel's end.
#define RECEIVED(channel) WORD(channel, 0)
#define HAS_NO_RECEIVER(channel) WORD(channel, 8)
#define WANTED(channel) WORD(channel, 16)
#define SENT(channel) WORD(channel, 128)
#define HAS_NO_SENDER(channel) WORD(channel, 136)
#define CAPACITY(channel) WORD(channel, 384)
#define QUEUE(channel, number) ((void **)((char *)(channel) + 1024))[(number) & 0xffffff]

#define CHANNEL(flavour, waker, slot, is_full, ask)                                                           \
    STAND_IN("std::sync::mpmc::" #flavour "::Channel::start_send", bool flavour##_send(char *channel, void *token)) { \
        lock(channel + waker);                                                                              \
        size_t sent = SENT(channel);                                                                        \
        bool is_closed = HAS_NO_RECEIVER(channel);                                                          \
        if (is_closed || (is_full)) {                                                                       \
            unlock(channel + waker);                                                                        \
            return is_closed;                                                                               \
        }                                                                                                   \
        POINTER(token, slot) = QUEUE(channel, sent) = calloc(1, 1);                                         \
        SENT(channel) = sent + 1;                                                                           \
        return true;                                                                                        \
    }                                                                                                       \
    STAND_IN("std::sync::mpmc::" #flavour "::Channel::start_recv", bool flavour##_receive(char *channel, void *token)) { \
        ask;                                                                                                \
        lock(channel + waker);                                                                              \
        size_t received = RECEIVED(channel);                                                                \
        bool has_message = received < SENT(channel), is_ready = has_message || HAS_NO_SENDER(channel);      \
        if (has_message) {                                                                                  \
            POINTER(token, slot) = QUEUE(channel, received);                                                \
            RECEIVED(channel) = received + 1;                                                               \
            if (!POINTER(token, slot)) block();                                                             \
        }                                                                                                   \
        unlock(channel + waker);                                                                            \
        return is_ready;                                                                                    \
    }                                                                                                       \
    STAND_IN("std::sync::mpmc::" #flavour "::Channel::disconnect_senders", void flavour##_no_sender(void *channel)) { \
        HAS_NO_SENDER(channel) = 1;                                                                         \
    }                                                                                                       \
    STAND_IN("std::sync::mpmc::" #flavour "::Channel::disconnect_receivers", void flavour##_no_receiver(void *channel)) { \
        HAS_NO_RECEIVER(channel) = 1;                                                                       \
    }

CHANNEL(list, 256, 16, false, )

// With no capacity, a message is sent only once a receiver has asked for it.
CHANNEL(array, 320, 0, CAPACITY(channel) ? sent - RECEIVED(channel) >= CAPACITY(channel) : sent >= WANTED(channel),
        if (!CAPACITY(channel)) WANTED(channel) = RECEIVED(channel) + 1)

STAND_IN("std::sync::mpmc::array::Channel::with_capacity", void new_channel(void *channel, size_t capacity)) {
    RECEIVED(channel) = WANTED(channel) = HAS_NO_RECEIVER(channel) = SENT(channel) = HAS_NO_SENDER(channel) = 0;
    CAPACITY(channel) = capacity;
}

// A socket gives and takes at most what it is asked for. An error of the system has its code in the upper half of a word, and the tag 2.
typedef struct { size_t has_failed; void *count; } Transferred;
long recv(int, void *, size_t, int);
long send(int, const void *, size_t, int);

static Transferred transferred(long count) {
    enum { CONNECTION_RESET = 104 };
    return count < 0 ? (Transferred){1, (void *)((size_t)CONNECTION_RESET << 32 | 2)} : (Transferred){0, (void *)count};
}

STAND_IN("<&std::net::tcp::TcpStream as std::io::Read>::read", Transferred read_socket(int **socket, void *to, size_t length)) {
    return transferred(recv(**socket, to, length, 0));
}

STAND_IN("<&std::net::tcp::TcpStream as std::io::Write>::write", Transferred write_socket(int **socket, void *from, size_t length)) {
    return transferred(send(**socket, from, length, 0));
}

ALSO("<&std::os::unix::net::stream::UnixStream as std::io::Read>::read", "<&std::net::tcp::TcpStream as std::io::Read>::read", read_unix_socket);
ALSO("<&std::os::unix::net::stream::UnixStream as std::io::Write>::write", "<&std::net::tcp::TcpStream as std::io::Write>::write", write_unix_socket);

// A parked thread may wake at any time, so its loop only has to let the others run.
STAND_IN("std::thread::functions::park", void park_thread(void)) { sched_yield(); }
