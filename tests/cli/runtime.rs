//! What the executor knows of the C and C++ libraries.

use crate::explore::{HEAD, confidence, explore, is_complete};
use crate::project::{NONE, Project};

/// The assertions hold on this machine, and in a search that gets to the end of `main`.
#[track_caller]
fn agrees(definitions: &str, statements: &str) {
    let source = |last: &str| {
        format!(
            "#include <ctype.h>\n#include <errno.h>\n#include <semaphore.h>\n#include <setjmp.h>\n\
             #include <stdarg.h>\n#include <strings.h>\n#include <threads.h>\n\
             {definitions}\nint main(void) {{ {statements}\n#line 900\n{last} }}"
        )
    };
    let project = Project::with("a.c", format!("{HEAD}{}", source("")));
    project.shell("cc -w -pthread a.c && ./a.out");
    let run = explore(&source("assert(0);"), "--min-confidence possible");
    assert_eq!(run.findings(), ["assertion-failure a.c:900"]);
    assert!(confidence(&run) == "confirmed" && is_complete(&run), "{}", run.out);
}

#[test]
fn text_is_split_scanned_and_printed() {
    agrees(
        "static int say(char *to, const char *format, ...) { va_list list; va_start(list, format); return vsnprintf(to, 32, format, list); }",
        r#"char text[] = ",a,,bc", other[] = "x;;y", words[] = "p q", *place, *rest = other, out[32], letter;
        assert(!strcmp(strtok_r(text, ",", &place), "a") && !strcmp(strtok_r(0, ",", &place), "bc") && !strtok_r(0, ",", &place));
        assert(*strsep(&rest, ";") == 'x' && !*strsep(&rest, ";") && *strsep(&rest, ";") == 'y' && !rest);
        assert(*strtok(words, " ") == 'p' && *strtok(0, " ") == 'q' && !strtok(0, " "));
        int number; long wide;
        assert(sscanf(" -4:ff word z", "%d:%lx %3s%c", &number, &wide, out, &letter) == 4);
        assert(number == -4 && wide == 255 && !strcmp(out, "wor") && letter == 'd');
        assert(sscanf("", "%d", &number) == -1 && sscanf("x", "%d", &number) == 0);
        assert(say(out, "%03d|%-3s|%lX%%", -5, "a", 171L) == 11 && !strcmp(out, "-05|a  |AB%"));
        assert(strspn(out, "-0") == 2 && strcspn(out, "|") == 3 && strpbrk(out, "Aa") == out + 4);
        assert(!strcasecmp(out + 8, "ab%") && strncasecmp(out + 8, "ac", 2) < 0 && strlen(strncat(out, "123", 2)) == 13);
        assert(isdigit(out[1]) && !isalpha(out[1]) && (isspace)(out[5]) && !isupper(EOF) && toupper(out[4]) == 'A');"#,
    );
}

#[test]
fn a_binary_search_calls_back() {
    agrees(
        "static int order(const void *a, const void *b) { return *(int *)a - *(int *)b; }",
        "int odd[] = {1, 3, 5, 7, 9};
        for (int key = 0; key < 11; key++) assert(bsearch(&key, odd, 5, sizeof key, order) == (key % 2 ? odd + key / 2 : 0));",
    );
}

#[test]
fn a_long_jump_comes_back() {
    agrees(
        "static jmp_buf back; static int tries; static void fail(int depth) { if (depth) fail(depth - 1); longjmp(back, tries++); }",
        "switch (setjmp(back)) { case 0: case 1: fail(2); case 2: break; default: abort(); } assert(tries == 3);",
    );
}

#[test]
fn a_thread_ends_with_its_handlers_its_destructors_and_its_result() {
    agrees(
        "static pthread_key_t key, plain; static int log_;
        static void note(void *digit) { log_ = 10 * log_ + (long)digit; }
        static void *exits(void *unused) { pthread_setspecific(key, (void *)3); pthread_setspecific(plain, malloc(1));
            pthread_cleanup_push(note, (void *)2); pthread_cleanup_push(note, (void *)1); pthread_exit(&log_);
            pthread_cleanup_pop(0); pthread_cleanup_pop(0); }
        static int returns(void *exits) { pthread_setspecific(key, (void *)4); if (exits) thrd_exit(8); return 7; }",
        "pthread_t thread; thrd_t other; void *result; int code;
        pthread_key_create(&key, note); pthread_key_create(&plain, free);
        pthread_create(&thread, 0, exits, 0); pthread_join(thread, &result); assert(result == &log_ && log_ == 123);
        thrd_create(&other, returns, 0); thrd_join(other, &code); assert(code == 7 && log_ == 1234);
        thrd_create(&other, returns, &code); thrd_join(other, &code); assert(code == 8 && log_ == 12344);",
    );
}

#[test]
fn locks_and_semaphores_give_their_errors() {
    agrees(
        "",
        "pthread_mutex_t lock; pthread_mutexattr_t kind; sem_t count; int value;
        pthread_mutexattr_init(&kind); pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK); pthread_mutex_init(&lock, &kind);
        assert(pthread_mutex_unlock(&lock) == EPERM && !pthread_mutex_lock(&lock));
        assert(pthread_mutex_lock(&lock) == EDEADLK && pthread_mutex_trylock(&lock) == EBUSY);
        sem_init(&count, 0, 1); sem_getvalue(&count, &value);
        assert(value == 1 && !sem_trywait(&count) && sem_trywait(&count) && errno == EAGAIN);",
    );
}

#[test]
fn no_thread_runs_during_an_atomic_section() {
    let source = "void __VERIFIER_atomic_begin(void), __VERIFIER_atomic_end(void); static atomic_int odd; static int count;
        static void __VERIFIER_atomic_add(void) { count++; }
        static void *work(void *unused) { BEGIN; odd = 1; count++; odd = 0; END; return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); assert(!odd); __VERIFIER_atomic_add(); CHECK; }";
    let findings = |begin, end, check| {
        explore(&source.replace("BEGIN", begin).replace("END", end).replace("CHECK", check), "")
            .findings()
    };
    let (begin, end) = ("__VERIFIER_atomic_begin()", "__VERIFIER_atomic_end()");
    assert_eq!(findings(begin, end, "pthread_join(t, 0); assert(count == 2)"), NONE);
    assert!(findings("", "", "").contains(&"assertion-failure a.c:4".to_owned()));
    for count in [1, 2] {
        let check = format!("{begin}; assert(count == {count}); {end}");
        let run = explore(
            &source.replace("BEGIN", begin).replace("END", end).replace("CHECK", &check),
            "",
        );
        assert_eq!(run.findings(), ["assertion-failure a.c:4"]);
    }
}

#[test]
fn a_run_past_a_made_up_result_or_a_pipe_is_only_possible() {
    for source in [
        r#"int main(void) { assert(strcoll("a", getenv("A") ? "a" : "b") <= 0); }"#,
        "static int ends[2], data; static void *work(void *p) { data = 1; write(ends[1], &data, 1); return 0; }
        int main(void) { char byte; pthread_t t; pipe(ends); pthread_create(&t, 0, work, 0); read(ends[0], &byte, 1); return data; }",
    ] {
        assert_eq!(explore(source, "").findings(), NONE);
        assert_eq!(confidence(&explore(source, "--min-confidence possible")), "possible");
    }
}

#[test]
fn it_says_where_a_run_stopped() {
    let run = explore(
        "static void stop(void) {\npthread_cancel(pthread_self()); }\nint main(void) { stop(); }",
        "",
    );
    assert!(run.notes().contains("line 2 in `stop`"), "{}", run.notes());
}

#[test]
fn a_run_goes_on_past_streams_and_into_an_empty_shared_ptr() {
    let source = "#include <iostream>\n#include <memory>\nint main() { std::cout << \"owners: \" << 1 << std::endl;
        std::weak_ptr<int> weak = std::make_shared<int>(3); return *weak.lock(); }";
    let run = Project::with("a.cpp", source).canary("explore a.cpp --format json");
    assert_eq!(run.findings(), ["null-dereference a.cpp:4"]);
}

#[test]
fn threads_do_not_share_their_own_streams_and_arguments() {
    let head = "#include <sstream>\n#include <thread>\n";
    for (source, flags) in [
        ("void work() { std::ostringstream out; out << \"v\"; auto text = out.str(); }
          int main() { std::thread a(work), b(work); a.join(); b.join(); }", ""),
        ("void work(std::string) {}
          int main() { std::thread a(work, \"a\"), b(work, \"b\" + std::to_string(2)); a.join(); b.join(); }", "--whole-steps 0"),
    ] {
        let project = Project::with("a.cpp", format!("{head}{source}"));
        assert_eq!(project.check(&format!("a.cpp {flags}")).findings(), NONE);
    }
}

#[test]
fn a_search_under_check_adds_what_the_static_side_has_missed() {
    let source = "static int calls; static int order(const void *a, const void *b) { return calls++; }
        static void *work(void *p) { int pair[2] = {0}; qsort(pair, 2, 4, order); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); work(0); pthread_join(t, 0); }";
    let project = Project::with("a.c", format!("{HEAD}{source}"));
    assert_eq!(project.check("a.c --rules all").findings(), ["data-race a.c:1"]);
}

#[test]
fn what_is_made_up_in_a_std_thread_confirms_nothing() {
    let source = "#include <cassert>\n#include <sstream>\n#include <thread>\nstd::string text;
        int main() { std::thread([] { std::ostringstream out; out << 1; text = out.str(); }).join(); assert(text.size() == 1); }";
    let run = Project::with("a.cpp", source)
        .canary("explore a.cpp --min-confidence possible --format json");
    assert_eq!(confidence(&run), "possible");
}

#[test]
fn a_clock_does_not_go_back() {
    agrees(
        "#include <sys/time.h>\n#include <time.h>\nstatic struct timespec start;
        static void *work(void *unused) { struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now);
            assert(now.tv_sec > start.tv_sec || now.tv_sec == start.tv_sec && now.tv_nsec >= start.tv_nsec); return 0; }",
        "pthread_t thread; struct timeval day; time_t first = time(0), second;
        clock_gettime(CLOCK_MONOTONIC, &start); pthread_create(&thread, 0, work, 0); pthread_join(thread, 0);
        assert(!gettimeofday(&day, 0) && day.tv_usec < 1000000 && time(&second) >= first && second >= first);",
    );
}

#[test]
fn any_time_may_pass_between_two_readings() {
    let source = "#include <time.h>\nint main(void) { time_t start = time(0); assert(time(0) - start < 3600); }";
    let run = explore(source, "");
    assert_eq!(run.findings(), ["assertion-failure a.c:2"]);
}
