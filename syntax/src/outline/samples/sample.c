#include <needle.h>

#define LIMIT 10
#define TWICE(x) ((x) * 2)

/* A card. */
struct card {
    char *number;
    int (*on_paid)(struct card *);
};

typedef struct {
    int amount;
} receipt;

enum state { OPEN, PAID };

static const char *names[] = {"needle"};

int *refund(struct card *card);

// Charges.
static int
needle(struct card *card, int amount)
{
    int local = needle(card, 0); /* needle */
    return local > amount;
}
