// A thread sums a tree recursively, and main destroys the tree before or after joining it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct node {
    int weight;
    struct node *left, *right;
};

static long total;

static struct node *tree_build(int depth)
{
    if (depth == 0)
        return NULL;

    struct node *node = malloc(sizeof *node);
    if (!node)
        abort();
    node->weight = depth;
    node->left = tree_build(depth - 1);
    node->right = tree_build(depth - 1);
    return node;
}

static void tree_destroy(struct node *node)
{
    if (!node)
        return;
    tree_destroy(node->left);
    tree_destroy(node->right);
    free(node);
}

static long tree_weight(const struct node *node)
{
    if (!node)
        return 0;

    long sum = tree_weight(node->left); // expect: use-after-free
    sum += tree_weight(node->right); // expect: use-after-free
    return sum + node->weight; // expect: use-after-free
}

static void *weigher(void *arg)
{
    total = tree_weight(arg);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct node *root = tree_build(3);

    if (pthread_create(&tid, NULL, weigher, root) != 0)
        abort();
    tree_destroy(root);
    pthread_join(tid, NULL);
    printf("weight %ld\n", total);
    return 0;
}
