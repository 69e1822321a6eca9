#include "bench/cases/axes.h"

#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/parse.h"

/* Takes the next item of a list, without the space around it. False after the last. */
static bool next_item(text *item, const char **list)
{
    if (!*list)
        return false;
    const char *start = *list + strspn(*list, " "), *end = start + strcspn(start, ",");
    *list = *end ? end + 1 : NULL;
    while (end > start && end[-1] == ' ')
        end--;
    *item = text_of("%.*s", (int)(end - start), start);
    return true;
}

static int next_place(int *count, const char *name)
{
    if (*count == MAX_AXIS)
        die_of_usage("--%s has more than %d values", name, MAX_AXIS);
    return (*count)++;
}

static int64_t parse_value(const char *chars, const char *name, int64_t most)
{
    return most ? parse_integer(chars, 1, most, name) : parse_size(chars, name);
}

numbers numbers_given(const invocation *v, const char *name, int64_t most, bool doubles)
{
    numbers found = {0};
    const char *list = own_value(v, name);
    for (text item; next_item(&item, &list);) {
        char *dots = strstr(item.chars, "..");
        if (dots)
            *dots = '\0';
        int64_t value = parse_value(item.chars, name, most);
        const int64_t last = dots ? parse_value(dots + 2, name, most) : value;
        if (last < value)
            die_of_usage("--%s has %s..%s, but a range must rise", name, item.chars, dots + 2);
        for (; value < last; value = doubles ? 2 * value : value + 1)
            found.values[next_place(&found.count, name)] = value;
        found.values[next_place(&found.count, name)] = last;
    }
    return found;
}

/* The request spells each as the library does, if it knows it. Otherwise planning refuses it. */
static const char *spelled(request *r, const char *name, text *kept)
{
    const tk_options before = r->options;
    request_set(r, name, kept->chars);
    const char *found = strcmp(name, "isa") == 0 ? r->options.isa : r->options.split;
    r->options = before;
    return found;
}

static names names_given(request *r, const invocation *v, const char *name, text kept[MAX_AXIS])
{
    names found = {0};
    const char *list = own_value(v, name);
    for (text item; next_item(&item, &list);) {
        const int i = next_place(&found.count, name);
        kept[i] = item;
        found.values[i] = spelled(r, name, &kept[i]);
    }
    return found;
}

static void read_shares(axes *a, request *r, const invocation *v)
{
    static int64_t bounds[1 << 16];
    static text splits[MAX_AXIS];
    int64_t *next = bounds;
    for (int i = 0; i < v->count; i++) {
        if (strcmp(v->given[i].name.chars, "shares") != 0)
            continue;
        const char *value = v->given[i].value, *list = strchr(value, ':');
        if (!list)
            die_of_usage("--shares is \"%s\", but it must be a split and its bounds, as in "
                         "rows:0,10,64",
                         value);
        const int place = next_place(&a->shares_count, "shares");
        splits[place] = text_of("%.*s", (int)(list++ - value), value);
        own_shares *own = &a->shares[place];
        *own = (own_shares){spelled(r, "split", &splits[place]), next};
        for (text item; next_item(&item, &list); own->count++) {
            if (next == bounds + COUNT_OF(bounds))
                die_of_usage("--shares has more than %d bounds", COUNT_OF(bounds));
            *next++ = parse_integer(item.chars, 0, INT64_MAX, "shares");
        }
    }
}

const axes *read_axes(request *r, const invocation *v)
{
    static axes a;
    static text splits[MAX_AXIS], isas[MAX_AXIS];
    a = (axes){names_given(r, v, "split", splits), names_given(r, v, "isa", isas),
               numbers_given(v, "blocks", 1 << 16, false), numbers_given(v, "tile", 0, true)};
    const char *list = own_value(v, "schedule");
    for (text item; next_item(&item, &list);)
        a.schedules.values[next_place(&a.schedules.count, "schedule")] =
            parse_choice(item.chars, schedule_choices, "schedule");
    read_shares(&a, r, v);

    tk_options *o = &r->options;
    o->split = a.splits.count == 1 ? a.splits.values[0] : o->split;
    o->isa = a.isas.count == 1 ? a.isas.values[0] : o->isa;
    o->blocks = a.blocks.count == 1 ? (int32_t)a.blocks.values[0] : o->blocks;
    o->tile_bytes = a.tiles.count == 1 ? a.tiles.values[0] : o->tile_bytes;
    o->schedule = a.schedules.count == 1 ? a.schedules.values[0] : o->schedule;
    return &a;
}
