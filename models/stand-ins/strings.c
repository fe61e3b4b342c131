// `std::string`. A formula knows only when its characters move. A run also knows what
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

// How `search` looks, as bits. With none it goes forward, to where all that is wanted stands.
enum { BACKWARD = 1, ANY_OF = 2, NONE_OF = 4 };

#define GNU_CONST(member) "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE" member
#define GNU_SEARCH(member, identifier, how)                                                                    \
    STAND_IN(GNU_CONST(member "EPKcmm"), size_t identifier(void *string, char *text, size_t from, size_t count)) { \
        use(POINTER(string, 0));                                                                               \
        return search(POINTER(string, 0), WORD(string, 8), text, count, from, how);                            \
    }                                                                                                          \
    STAND_IN(GNU_CONST(member "Ecm"), size_t identifier##_byte(void *string, char byte, size_t from)) {        \
        return identifier(string, &byte, from, 1);                                                             \
    }

GNU_SEARCH("4find", gnu_find, 0)
GNU_SEARCH("5rfind", gnu_find_last, BACKWARD)
GNU_SEARCH("13find_first_of", gnu_first_of, ANY_OF)
GNU_SEARCH("12find_last_of", gnu_last_of, ANY_OF | BACKWARD)
GNU_SEARCH("17find_first_not_of", gnu_first_not_of, NONE_OF)
GNU_SEARCH("16find_last_not_of", gnu_last_not_of, NONE_OF | BACKWARD)

STAND_IN(GNU_CONST("7compareEmmPKcm"), int gnu_compare(void *string, size_t at, size_t most, char *text, size_t count)) {
    size_t rest = WORD(string, 8) - at, length = rest < most ? rest : most;
    int order = memcmp((char *)POINTER(string, 0) + at, text, length < count ? length : count);
    return order ? order : (length > count) - (length < count);
}

STAND_IN(GNU_CONST("7compareEmmPKc"), int gnu_compare_part(void *string, size_t at, size_t most, char *text)) {
    return gnu_compare(string, at, most, text, strlen(text));
}

STAND_IN(GNU_CONST("7compareEPKc"), int gnu_compare_text(void *string, char *text)) {
    return gnu_compare(string, 0, -1, text, strlen(text));
}

STAND_IN(GNU_CONST("7compareEmmRKS4_"), int gnu_compare_string(void *string, size_t at, size_t most, void *other)) {
    return gnu_compare(string, at, most, POINTER(other, 0), WORD(other, 8));
}

STAND_IN(GNU("4swapERS4_"), void gnu_swap(void *one, void *other)) {
    void *text = POINTER(one, 0);
    size_t words[] = {WORD(one, 8), WORD(one, 16), WORD(one, 24)};
    POINTER(one, 0) = POINTER(other, 0) == (char *)other + 16 ? (char *)one + 16 : POINTER(other, 0);
    POINTER(other, 0) = text == (char *)one + 16 ? (char *)other + 16 : text;
    WORD(one, 8) = WORD(other, 8), WORD(one, 16) = WORD(other, 16), WORD(one, 24) = WORD(other, 24);
    WORD(other, 8) = words[0], WORD(other, 16) = words[1], WORD(other, 24) = words[2];
}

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
