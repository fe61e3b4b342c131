// The total is updated in the completion callbacks, which all run on the loop's thread.
#include <stdio.h>
#include <uv.h>

struct job {
    uv_work_t request;
    int input;
    int output;
};

static int total;

static void square(uv_work_t *request) {
    struct job *job = request->data;
    job->output = job->input * job->input;
}

static void finished(uv_work_t *request, int status) {
    struct job *job = request->data;
    total += job->output;
    printf("%d: status %d\n", job->output, status);
}

int main(void) {
    struct job jobs[2] = {{.input = 3}, {.input = 4}};
    for (int i = 0; i < 2; i++) {
        jobs[i].request.data = &jobs[i];
        uv_queue_work(uv_default_loop(), &jobs[i].request, square, finished);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    printf("%d\n", total);
    return uv_loop_close(uv_default_loop());
}
