#include "strided.h"

#include <stddef.h>

#include "copy.h"
#include "view.h"

/* A transposition goes in squares this wide, so that it uses a cache line up while it has it. */
enum { TILE = 32 };

/* Planning */

static void add_axis(pyfence_strided *copy, pyfence_axis axis)
{
    if (axis.length > 1)
        copy->axes[copy->ndim++] = axis;
}

static const char *match_shapes(const pyfence_view *dest, const pyfence_view *src, bool zero_fill)
{
    if (dest->ndim != src->ndim)
        return "dest and src have different numbers of axes; reshape one of them";
    if (dest->itemsize != src->itemsize)
        return "dest and src have items of different sizes; convert one of them";
    for (unsigned i = 0; i < dest->ndim; i++)
        if (src->shape[i] > dest->shape[i])
            return "the shape of src does not fit in that of dest; slice or transpose one of them";
    for (unsigned i = 0; i < dest->ndim; i++)
        if (src->shape[i] < dest->shape[i] && !zero_fill)
            return "the shape of src is smaller than that of dest; slice dest, or set zero_fill";
    return NULL;
}

/* Gives a contiguous side the axes of the other, `shaped`. */
static void borrow_axes(pyfence_strided *copy, const pyfence_view *shaped, bool shaped_is_dest)
{
    uint64_t packed = shaped_is_dest ? copy->nbytes : copy->given;

    copy->itemsize = shaped->itemsize;
    for (unsigned i = 0; i < shaped->ndim; i++) {
        pyfence_axis axis = {shaped->shape[i], shaped->shape[i], shaped->strides[i],
                             shaped->strides[i]};

        packed /= axis.length;
        *(shaped_is_dest ? &axis.from : &axis.to) = (int64_t)packed;
        add_axis(copy, axis);
    }
}

const char *pyfence_strided_plan(pyfence_strided *copy, const pyfence_view *dest,
                                 const pyfence_view *src, bool zero_fill)
{
    pyfence_footprint to, from;
    const char *problem;
    bool by_shape;

    if ((problem = pyfence_view_measure(dest, &to)) || (problem = pyfence_view_measure(src, &from)))
        return problem;
    if (to.nbytes > to.span)
        return "the items of dest overlap one another; give each its own memory";
    by_shape = (dest->ndim == src->ndim && dest->ndim >= 2) || (!to.contiguous && !from.contiguous);
    if (by_shape && (problem = match_shapes(dest, src, zero_fill)))
        return problem;
    if (from.nbytes > to.nbytes)
        return "src has more bytes than dest; slice them to one size";
    if (from.nbytes < to.nbytes && !zero_fill)
        return "src has fewer bytes than dest; slice them to one size, or set zero_fill";

    copy->to = (char *)(uintptr_t)dest->data;
    copy->from = src->data;
    copy->nbytes = to.nbytes;
    copy->given = copy->itemsize = from.nbytes;
    copy->ndim = 0;
    if (by_shape && from.nbytes) {
        copy->padding = PYFENCE_PAD_AXES;
        copy->itemsize = dest->itemsize;
        for (unsigned i = 0; i < dest->ndim; i++)
            add_axis(copy, (pyfence_axis){dest->shape[i], src->shape[i], dest->strides[i],
                                          src->strides[i]});
    } else {
        copy->padding = to.contiguous ? PYFENCE_PAD_TAIL : PYFENCE_PAD_REST;
        if (!to.contiguous || !from.contiguous)
            borrow_axes(copy, to.contiguous ? src : dest, !to.contiguous);
    }
    return NULL;
}

/* Moving a box of items. Without a source it is filled with zeros. */

typedef struct {
    uint64_t length;
    int64_t to, from;
} loop;

/* Loops from the outermost in. There are always two or more. */
typedef struct {
    uint64_t itemsize;
    unsigned count;
    loop loops[PYFENCE_VIEW_MAX_AXES + 2];
} nest;

PYFENCE_HOT void move_row(char *to, const char *from, loop items, size_t size)
{
    int64_t i = 0, count = (int64_t)items.length;

    for (; size <= 16 && i + 4 <= count; i += 4) {
        char *out = to + i * items.to;
        const char *in = from + i * items.from;

        memcpy(out, in, size);
        memcpy(out + items.to, in + items.from, size);
        memcpy(out + 2 * items.to, in + 2 * items.from, size);
        memcpy(out + 3 * items.to, in + 3 * items.from, size);
    }
    for (; i < count; i++)
        memcpy(to + i * items.to, from + i * items.from, size);
}

PYFENCE_HOT void move_items(char *to, const char *from, loop rows, loop columns, size_t size)
{
    for (int64_t i = 0; i < (int64_t)rows.length; i++) {
        if (from)
            move_row(to + i * rows.to, from + i * rows.from, columns, size);
        else
            for (int64_t j = 0; j < (int64_t)columns.length; j++)
                memset(to + i * rows.to + j * columns.to, 0, size);
    }
}

/* A constant size makes each item one load and one store. */
static void move_tile(char *to, const char *from, loop rows, loop columns, uint64_t itemsize)
{
    if (itemsize == 1)
        move_items(to, from, rows, columns, 1);
    else if (itemsize == 2)
        move_items(to, from, rows, columns, 2);
    else if (itemsize == 4)
        move_items(to, from, rows, columns, 4);
    else if (itemsize == 8)
        move_items(to, from, rows, columns, 8);
    else if (itemsize == 16)
        move_items(to, from, rows, columns, 16);
    else
        move_items(to, from, rows, columns, (size_t)itemsize);
}

static loop clipped(loop whole, int64_t start)
{
    whole.length = whole.length - (uint64_t)start < TILE ? whole.length - (uint64_t)start : TILE;
    return whole;
}

static void move_plane(char *to, const char *from, loop rows, loop columns, uint64_t itemsize)
{
    if (!from || rows.length == 1 ||
        pyfence_magnitude(rows.from) >= pyfence_magnitude(columns.from)) {
        move_tile(to, from, rows, columns, itemsize);
        return;
    }
    for (int64_t i = 0; i < (int64_t)rows.length; i += TILE)
        for (int64_t j = 0; j < (int64_t)columns.length; j += TILE)
            move_tile(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from,
                      clipped(rows, i), clipped(columns, j), itemsize);
}

static void run_loops(const nest *n, const loop *l, char *to, const char *from)
{
    if (l + 2 == n->loops + n->count)
        move_plane(to, from, l[0], l[1], n->itemsize);
    else
        for (int64_t i = 0; i < (int64_t)l->length; i++)
            run_loops(n, l + 1, to + i * l->to, from ? from + i * l->from : NULL);
}

static void swap(loop *a, loop *b)
{
    loop first = *a;

    *a = *b;
    *b = first;
}

/* Moves the first `given` items along each axis. The loops follow dest's order in memory, and inner
 * ones over adjacent items become one larger item. */
static void move_box(char *to, const char *from, const pyfence_axis *axes, unsigned ndim,
                     uint64_t itemsize)
{
    const loop once = {1, INT64_MAX, INT64_MAX};
    nest n;
    loop *last;

    n.itemsize = itemsize;
    n.count = 2;
    n.loops[0] = n.loops[1] = once;
    for (const pyfence_axis *axis = axes; axis < axes + ndim; axis++) {
        loop *l = &n.loops[n.count];

        if (axis->given == 0)
            return;
        if (axis->given == 1)
            continue;
        *l = (loop){axis->given, axis->to, from ? axis->from : axis->to};
        for (n.count++; pyfence_magnitude(l->to) > pyfence_magnitude(l[-1].to); l--)
            swap(l, l - 1);
    }
    for (last = &n.loops[n.count - 1]; last->to == (int64_t)n.itemsize && last->from == last->to;
         last--, n.count--)
        n.itemsize *= last->length;
    /* The loop with src's shortest step goes next to the innermost, where tiles can serve both. */
    for (loop *l = n.loops + 2; l < last - 1; l++)
        if (pyfence_magnitude(l->from) < pyfence_magnitude(last[-1].from))
            swap(l, last - 1);
    if (itemsize)
        run_loops(&n, n.loops, to, from);
}

/* Padding */

static void copy_and_pad_axes(const pyfence_strided *copy, pyfence_axis *axes)
{
    for (unsigned i = 0; i < copy->ndim; i++)
        axes[i].given = axes[i].length;
    for (unsigned i = 0; i < copy->ndim; i++) {
        uint64_t given = copy->axes[i].given;

        axes[i].given -= given;
        if (axes[i].given)
            move_box(copy->to + (int64_t)given * axes[i].to, NULL, axes, copy->ndim,
                     copy->itemsize);
        axes[i].given = given;
    }
    move_box(copy->to, copy->from, axes, copy->ndim, copy->itemsize);
}

/* src fills some whole planes, then some whole rows, and so on down to a part of an item. */
static void copy_and_pad_rest(const pyfence_strided *copy, pyfence_axis *axes)
{
    char *to = copy->to;
    uint64_t done = 0;

    if (copy->given < copy->nbytes)
        move_box(to, NULL, axes, copy->ndim, copy->itemsize);
    for (unsigned i = 0; i < copy->ndim && done < copy->given; i++) {
        axes[i].given = (copy->given - done) / (uint64_t)axes[i].from;
        move_box(to, copy->from + done, axes + i, copy->ndim - i, copy->itemsize);
        done += axes[i].given * (uint64_t)axes[i].from;
        if (done < copy->given)
            to += (int64_t)axes[i].given * axes[i].to;
    }
    if (done < copy->given)
        memcpy(to, copy->from + done, (size_t)(copy->given - done));
}

void pyfence_strided_copy(const pyfence_strided *copy)
{
    pyfence_axis axes[PYFENCE_VIEW_MAX_AXES];

    memcpy(axes, copy->axes, copy->ndim * sizeof *axes);
    if (copy->padding == PYFENCE_PAD_AXES) {
        copy_and_pad_axes(copy, axes);
    } else if (copy->padding == PYFENCE_PAD_REST) {
        copy_and_pad_rest(copy, axes);
    } else {
        move_box(copy->to, copy->from, axes, copy->ndim, copy->itemsize);
        if (copy->given < copy->nbytes)
            memset(copy->to + copy->given, 0, (size_t)(copy->nbytes - copy->given));
    }
    pyfence_copy_settle(copy->nbytes);
}

uint64_t pyfence_strided_pack(void *to, const pyfence_view *from)
{
    pyfence_view dest = {NULL, 0, 0, NULL, NULL};
    pyfence_footprint footprint;
    pyfence_strided copy;

    if (pyfence_view_measure(from, &footprint))
        return 0;
    dest.data = to, dest.itemsize = footprint.nbytes;
    if (pyfence_strided_plan(&copy, &dest, from, false))
        return 0;
    pyfence_strided_copy(&copy);
    return footprint.nbytes;
}
