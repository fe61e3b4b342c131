//! The parallel regions of OpenMP.

use crate::project::Project;

#[track_caller]
fn is_quiet_until(body: &str, edit: [&str; 2], finding: &str) {
    let project = Project::with(
        "a.c",
        format!("#include <omp.h>\n#include <stdlib.h>\nint main(void) {{\n{body}\n}}"),
    );
    project.is_quiet_until("a.c", "-- -fopenmp", edit, finding);
}

#[test]
fn the_threads_of_a_loop_have_iterations_of_their_own() {
    for schedule in ["static", "static, 3", "dynamic"] {
        let body = format!(
            "int squares[40], sum = 0, step = 1;
            #pragma omp parallel for schedule({schedule}) firstprivate(step) reduction(+: sum)
            for (int i = 0; i < 40; i++) {{ squares[i] = i * i; sum += step; }}
            return sum + squares[7];"
        );
        is_quiet_until(&body, [" reduction(+: sum)", ""], "data-race a.c:6");
    }
}

#[test]
fn a_barrier_orders_a_free_after_the_uses() {
    let body = "int *job = calloc(1, 4);
        #pragma omp parallel num_threads(3)
        {
            #pragma omp critical
            ++*job;
            #pragma omp barrier
            if (omp_get_thread_num() == 0) free(job);
        }";
    is_quiet_until(body, ["#pragma omp barrier", ""], "use-after-free a.c:8");
}

#[test]
fn tasks_run_beside_their_parent_until_it_waits() {
    let body = "int done = 0, seen;
        #pragma omp parallel
        #pragma omp single
        {
            #pragma omp task shared(done)
            done = 1;
            #pragma omp taskwait
            seen = done;
        }
        return seen;";
    is_quiet_until(body, ["#pragma omp taskwait", ""], "data-race a.c:11");
}

#[test]
fn tasks_that_keep_to_the_element_of_their_thread_do_not_race() {
    let body = "int sums[64] = {0};
        #pragma omp parallel
        #pragma omp single
        for (int i = 0; i < 3; i++)
            #pragma omp task shared(sums)
            sums[omp_get_thread_num()] += i;
        return sums[0];";
    is_quiet_until(body, ["sums[omp_get_thread_num()]", "sums[0]"], "data-race a.c:9");
}
