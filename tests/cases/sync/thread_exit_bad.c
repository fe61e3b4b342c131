// A parser leaves through pthread_exit from a nested call after freeing its input, which main frees unless told so.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    char *input;
    int depth;
};

static void parse_fail(struct parser *parser, const char *why)
{
    fprintf(stderr, "parse error: %s\n", why);
    free(parser->input);
    pthread_exit(NULL);
}

static void parse_header(struct parser *parser)
{
    if (parser->input[0] != '{')
        parse_fail(parser, "expected an object");
    parser->depth++;
}

static void *parse_thread(void *arg)
{
    struct parser *parser = arg;

    parse_header(parser);
    printf("parsed %s\n", parser->input);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t tid;
    struct parser parser = { .input = strdup(argc > 1 ? argv[1] : "{}") };

    if (!parser.input)
        abort();
    if (pthread_create(&tid, NULL, parse_thread, &parser) != 0)
        abort();
    pthread_join(tid, NULL);
    free(parser.input); // expect: double-free
    return 0;
}
