#include "view.h"

#include <stddef.h>

/* No size or offset passes this, so that a few of them add up without overflow. */
#define LARGEST (PTRDIFF_MAX < INT64_MAX ? (uint64_t)PTRDIFF_MAX : (uint64_t)1 << 60)

enum { MOST_TERMS = 2 * PYFENCE_VIEW_MAX_AXES, MOST_STEPS = 1 << 20 };

static bool is_empty(const pyfence_view *view)
{
    for (unsigned i = 0; i < view->ndim; i++)
        if (view->shape[i] == 0)
            return true;
    return view->itemsize == 0;
}

const char *pyfence_view_measure(const pyfence_view *view, pyfence_footprint *footprint)
{
    const char *too_large = "a view is larger than the address space; check its shape and strides";
    pyfence_footprint f = {view->itemsize, view->itemsize, (uintptr_t)view->data, true};
    unsigned axes = 0;

    if (view->ndim && (!view->shape || !view->strides))
        return "a view has axes but no shape or no strides; give it both";
    if (is_empty(view))
        f.nbytes = f.span = 0;
    else if (!view->data)
        return "a view's data is NULL; point it at the first item";
    else if (f.nbytes > LARGEST)
        return too_large;
    for (unsigned i = view->ndim; f.nbytes && i-- > 0;) {
        uint64_t length = view->shape[i], step = pyfence_magnitude(view->strides[i]);

        if (length == 1)
            continue;
        if (++axes > PYFENCE_VIEW_MAX_AXES)
            return "a view has more than 32 axes longer than 1; reshape it to fewer";
        if (f.nbytes > LARGEST / length || step > (LARGEST - f.span) / (length - 1))
            return too_large;
        f.contiguous &= view->strides[i] == (int64_t)f.nbytes;
        f.nbytes *= length;
        f.span += step * (length - 1);
        if (view->strides[i] < 0)
            f.lowest -= (uintptr_t)(step * (length - 1));
    }
    *footprint = f;
    return NULL;
}

/* Count the bytes of one view up from its lowest, and those of the other down from its highest.
 * They meet if the distance between those two is a sum of whole steps along the axes of both, plus
 * a `slack` that stays within an item of each. The search tries the longest steps first. */
typedef struct {
    uint64_t step, most;
    uint64_t reach, unit; /* the largest sum of this and all later terms, and their steps' gcd */
} term;

typedef struct {
    term terms[MOST_TERMS + 1];
    unsigned count;
    uint64_t slack;
    uint32_t steps_left;
} search;

static void add_term(search *s, uint64_t step, uint64_t most)
{
    unsigned place = 0;

    while (place < s->count && s->terms[place].step > step)
        place++;
    if (place < s->count && s->terms[place].step == step) {
        s->terms[place].most += most;
        return;
    }
    for (unsigned i = s->count++; i > place; i--)
        s->terms[i] = s->terms[i - 1];
    s->terms[place] = (term){step, most, 0, 0};
}

static void add_axes(search *s, const pyfence_view *view)
{
    for (unsigned i = 0; i < view->ndim; i++)
        if (view->shape[i] > 1 && view->strides[i])
            add_term(s, pyfence_magnitude(view->strides[i]), view->shape[i] - 1);
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
    return b ? gcd(b, a % b) : a;
}

/* `distance` is within the reach of `t`. */
static bool can_cover(search *s, const term *t, uint64_t distance)
{
    uint64_t steps;

    if (t == s->terms + s->count)
        return true;
    if (distance % t->unit > s->slack)
        return false;
    steps = distance / t->step < t->most ? distance / t->step : t->most;
    for (distance -= steps * t->step; distance <= t[1].reach; distance += t->step) {
        if (--s->steps_left == 0 || can_cover(s, t + 1, distance))
            return true;
        if (steps-- == 0)
            break;
    }
    return false;
}

bool pyfence_views_overlap(const pyfence_view *a, const pyfence_view *b)
{
    pyfence_footprint fa, fb;
    uint64_t distance;
    search s;

    if (pyfence_view_measure(a, &fa) || pyfence_view_measure(b, &fb) || !fa.nbytes || !fb.nbytes)
        return false;
    distance = (uint64_t)fb.lowest + fb.span - 1 - fa.lowest; /* wraps if `b` is all below `a` */
    if (distance > fa.span + fb.span - 2)
        return false;
    s.count = 0;
    s.slack = a->itemsize + b->itemsize - 2;
    s.steps_left = MOST_STEPS;
    add_axes(&s, a);
    add_axes(&s, b);
    s.terms[s.count] = (term){0, 0, s.slack, 0};
    for (term *t = s.terms + s.count; t > s.terms; t--) {
        t[-1].reach = t->reach + t[-1].step * t[-1].most;
        t[-1].unit = gcd(t[-1].step, t->unit);
    }
    return can_cover(&s, s.terms, distance);
}
