// `std::string`. A formula knows only when its characters move. The run of a slice also knows what
// they are, through `move` and `fill`.

// libstdc++: the pointer, the length, and then the capacity or the characters themselves.
#define GNU(member) "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE" member

STAND_IN(GNU("7reserveEm"), void gnu_reserve(void *string, size_t length)) {
    bool is_short = POINTER(string, 0) == (char *)string + 16;
    if (length <= (is_short ? 15 : WORD(string, 16))) return use(POINTER(string, 0));
    void *grown = realloc(is_short ? NULL : POINTER(string, 0), length);
    move(grown, (char *)string + 16, is_short ? 16 : 0);
    POINTER(string, 0) = grown;
    WORD(string, 16) = length < 30 ? 30 : length;
}

// Makes room for `added` characters in place of those that are removed, and gives that room.
static inline __attribute__((always_inline)) char *gnu_splice(void *string, size_t at, size_t removed, size_t added) {
    size_t length = WORD(string, 8);
    gnu_reserve(string, length - removed + added);
    char *room = (char *)POINTER(string, 0) + at;
    move(room + added, room + removed, length - at - removed);
    fill(room - at + length - removed + added, 0, 1);
    WORD(string, 8) = length - removed + added;
    return room;
}

STAND_IN(GNU("9_M_createERmm"), void *gnu_create(void *string, size_t *capacity)) { return malloc(*capacity); }

STAND_IN(GNU("6resizeEmc"), void gnu_resize(void *string, size_t length, char byte)) {
    size_t old = WORD(string, 8), kept = old < length ? old : length;
    fill(gnu_splice(string, kept, old - kept, length - kept), byte, length - kept);
}

STAND_IN(GNU("12_M_constructEmc"), void gnu_construct(void *string, size_t length, char byte)) {
    WORD(string, 8) = 0;
    fill(gnu_splice(string, 0, 0, length), byte, length);
}

STAND_IN(GNU("9_M_assignERKS4_"), void gnu_assign(void *string, void *other)) {
    size_t length = WORD(other, 8);
    void *text = POINTER(other, 0);
    use(text);
    move(gnu_splice(string, 0, WORD(string, 8), length), text, length);
}

// Text that lies in the string itself is read before it can move.
STAND_IN(GNU("10_M_replaceEmmPKcm"), void *gnu_replace(void *string, size_t at, size_t removed, char *text, size_t added)) {
    char copy[1];
    use(text);
    move(copy, text, added);
    move(gnu_splice(string, at, removed, added), copy, added);
    return string;
}

STAND_IN(GNU("9_M_appendEPKcm"), void *gnu_append(void *string, char *text, size_t added)) {
    return gnu_replace(string, WORD(string, 8), 0, text, added);
}

STAND_IN(GNU("14_M_replace_auxEmmmc"), void *gnu_repeat(void *string, size_t at, size_t removed, size_t added, char byte)) {
    fill(gnu_splice(string, at, removed, added), byte, added);
    return string;
}

// It leaves the length to its caller, and may be given no text.
STAND_IN(GNU("9_M_mutateEmmPKcm"), void gnu_mutate(void *string, size_t at, size_t removed, char *text, size_t added)) {
    size_t length = WORD(string, 8);
    gnu_replace(string, at, removed, text ? text : "", added);
    WORD(string, 8) = length;
}

STAND_IN(GNU("8_M_eraseEmm"), void gnu_erase(void *string, size_t at, size_t removed)) { gnu_splice(string, at, removed, 0); }

// libc++: twice the length in one byte, and the characters. Or else an odd capacity, the length and
// the pointer. The stand-ins read and write that first byte apart from the word that it starts.
#define LLVM(member) "_ZNSt3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE" member
#define IS_LONG(string) (AT(unsigned char, string, 0) & 1)
#define LENGTH(string) (IS_LONG(string) ? WORD(string, 8) : AT(unsigned char, string, 0) >> 1)

STAND_IN(LLVM("7reserveEm"), void llvm_reserve(void *string, size_t length)) {
    size_t old = LENGTH(string);
    if (IS_LONG(string) ? length + 1 < WORD(string, 0) : length <= 22) return;
    POINTER(string, 16) = realloc(IS_LONG(string) ? POINTER(string, 16) : NULL, length);
    WORD(string, 0) = (length + 1) | 9;
    AT(unsigned char, string, 0) = (length + 1) | 9;
    WORD(string, 8) = old;
}

STAND_IN(LLVM("6resizeEmc"), void *llvm_resize(void *string, size_t length)) {
    llvm_reserve(string, length);
    if (IS_LONG(string)) WORD(string, 8) = length;
    else AT(unsigned char, string, 0) = length << 1;
    return string;
}
ALSO(LLVM("6assignEmc"), LLVM("6resizeEmc"), llvm_fill);

STAND_IN(LLVM("6appendEmc"), void *llvm_repeat(void *string, size_t added)) {
    return llvm_resize(string, LENGTH(string) + added);
}

STAND_IN(LLVM("9push_backEc"), void llvm_push(void *string)) { llvm_repeat(string, 1); }

STAND_IN(LLVM("6appendEPKcm"), void *llvm_append(void *string, char *text, size_t added)) {
    use(text);
    return llvm_repeat(string, added);
}

STAND_IN(LLVM("6appendEPKc"), void *llvm_append_text(void *string, char *text)) {
    return llvm_repeat(string, strlen(text));
}

STAND_IN(LLVM("17__assign_externalEPKcm"), void *llvm_assign(void *string, char *text, size_t length)) {
    use(text);
    return llvm_resize(string, length);
}
ALSO(LLVM("6assignEPKcm"), LLVM("17__assign_externalEPKcm"), llvm_assign_range);
ALSO("std::__1::basic_string::__assign_no_alias", LLVM("17__assign_externalEPKcm"), llvm_assign_apart);

STAND_IN(LLVM("6assignEPKc"), void *llvm_assign_text(void *string, char *text)) {
    return llvm_resize(string, strlen(text));
}
ALSO(LLVM("17__assign_externalEPKc"), LLVM("6assignEPKc"), llvm_assign_external_text);

STAND_IN(LLVM("aSERKS5_"), void *llvm_copy(void *string, void *other)) {
    return llvm_assign(string, IS_LONG(other) ? POINTER(other, 16) : other, LENGTH(other));
}

STAND_IN(LLVM("6__initEPKcm"), void llvm_init(void *string, char *text, size_t length)) {
    AT(unsigned char, string, 0) = 0;
    llvm_assign(string, text, length);
}
ALSO(LLVM("25__init_copy_ctor_externalEPKcm"), LLVM("6__initEPKcm"), llvm_init_copy);

STAND_IN(LLVM("6__initEmc"), void llvm_init_filled(void *string, size_t length)) { llvm_init(string, NULL, length); }

STAND_IN(LLVM("C1ERKS5_"), void llvm_new_copy(void *string, void *other)) {
    AT(unsigned char, string, 0) = 0;
    llvm_copy(string, other);
}

STAND_IN(LLVM("D1Ev"), void llvm_end(void *string)) {
    if (IS_LONG(string)) free(POINTER(string, 16));
}
