#include "dispatch/tuning/tuning_text.h"

#include <errno.h>
#include <stdlib.h>

#include "dispatch/machine/machine.h"

/* Version 2 adds costs. A file without any stays at version 1, which older releases read. */
#define FIRST_LINE "tilekey tuning"

enum { LINE_BYTES = 512, MAX_WORDS = 32, ENTRY_WORDS = 8 };

#define OWN_KEY_BITS (KEY_FIELD(TK_KEY_OPERATOR_SHIFT, 1) - 1 - KEY_FIELD(TK_KEY_SPLIT_SHIFT, 15))

tk_status tk_add_entry(tuning *t, const tuning_entry *entry, tk_error *error)
{
    const int place = find_entry(t, entry->key);
    if (place == MAX_TUNING_ENTRIES)
        return FAIL(error, TK_ERROR_SIZE, "a tuning file holds at most %d entries",
                    MAX_TUNING_ENTRIES);
    t->count += place == t->count;
    t->entries[place] = *entry;
    return TK_OK;
}

/* ---- Lines, as editors and spreadsheets leave them ---- */

typedef struct words {
    char line[LINE_BYTES], text[LINE_BYTES];
    const char *word[MAX_WORDS];
    int count;
} words;

/* Cuts up a lower-case copy of w->line, without its byte-order mark or comment. */
static void split_words(words *w)
{
    snprintf(w->text, sizeof w->text, "%s", w->line);
    for (char *c = w->text; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    w->text[strcspn(w->text, "#")] = '\0';
    char *rest, *start = w->text + (strncmp(w->text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    w->count = 0;
    for (char *word; w->count < MAX_WORDS && (word = strtok_r(start, " \t,;\"", &rest));
         start = NULL)
        w->word[w->count++] = word;
}

static tk_status read_line(words *w, FILE *file, tk_error *error)
{
    size_t length = 0;
    int c;
    for (; (c = getc(file)) != EOF && c != '\n' && c != '\r'; w->line[length++] = (char)c)
        if (c == 0 || length == LINE_BYTES - 1)
            return FAIL(error, TK_ERROR_ARGUMENT,
                        c ? "the line is too long" : "this is not UTF-8 text");
    if (c == '\r' && (c = getc(file)) != '\n')
        ungetc(c, file);
    if (ferror(file))
        return FAIL(error, TK_ERROR_ARGUMENT, "%s", strerror(errno));
    w->line[length] = '\0';
    split_words(w);
    return TK_OK;
}

/* Reads on to the next line that has words; there are none at the end of the file. */
static tk_status next_line(words *w, FILE *file, int *line, tk_error *error)
{
    for (w->count = 0; w->count == 0 && !feof(file);) {
        ++*line;
        TRY(read_line(w, file, error));
    }
    return TK_OK;
}

static bool says(const words *w, const char *text)
{
    words expected;
    snprintf(expected.line, sizeof expected.line, "%s", text);
    split_words(&expected);
    for (int i = 0; i < w->count && i < expected.count; i++)
        if (strcmp(w->word[i], expected.word[i]) != 0)
            return false;
    return w->count == expected.count;
}

/* ---- Entries ---- */

static tk_status read_number(int64_t *value, const char *word, const char *name, int64_t most,
                             tk_error *error)
{
    char *end;
    *value = strtoll(word, &end, 10);
    if (*end || *value < 1 || *value > most)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s is \"%.40s\", but it must be from 1 to %" PRId64,
                    name, word, most);
    return TK_OK;
}

static tk_status read_shape(shape_class *shape, const char *word, tk_error *error)
{
    const char *at = word;
    for (int d = 0; d < TK_MAX_RANK; d++) {
        char *end;
        const int64_t length = strtoll(at, &end, 10);
        if (length < 1 || length > MAX_TENSOR_BYTES * 2 || (length & (length - 1)) != 0 ||
            (*end && *end != 'x'))
            break;
        shape->bits[d] = class_of_length(length);
        if (!*end)
            return TK_OK;
        at = end + 1;
    }
    return FAIL(error, TK_ERROR_ARGUMENT,
                "the shape is \"%.40s\", but it must be powers of two, as in 4x1024", word);
}

static tk_status read_entry(tuning_entry *e, const words *w, tk_error *error)
{
    if (w->count != ENTRY_WORDS)
        return FAIL(error, TK_ERROR_ARGUMENT, "an entry has %d fields, and this has %d",
                    ENTRY_WORDS, w->count);
    const operator_def *op = (const operator_def *)tk_operator_named(w->word[0]);
    if (!op)
        return FAIL(error, TK_ERROR_ARGUMENT, "there is no operator \"%.40s\"", w->word[0]);
    char *end;
    const uint64_t key = strtoull(w->word[1], &end, 16);
    if (*end || key & ~OWN_KEY_BITS)
        return FAIL(error, TK_ERROR_ARGUMENT, "\"%.40s\" is not a key", w->word[1]);
    *e = (tuning_entry){.key.call_key = key | KEY_FIELD(TK_KEY_OPERATOR_SHIFT, op->number)};
    TRY(read_shape(&e->key.shape, w->word[2], error));

    const target *const *t = tk_targets;
    while (*t && strcmp((*t)->name, w->word[3]) != 0)
        t++;
    if (!*t)
        return FAIL(error, TK_ERROR_ARGUMENT, "there is no target \"%.40s\"", w->word[3]);
    strncpy(e->key.isa, (*t)->name, ISA_NAME_BYTES - 1);
    while (e->split < op->split_count && strcmp(op->splits[e->split].info.name, w->word[5]) != 0)
        e->split++;
    if (e->split == op->split_count)
        return FAIL(error, TK_ERROR_ARGUMENT, "%s has no split \"%.40s\"", op->about.name,
                    w->word[5]);

    int64_t blocks;
    TRY(read_number(&e->key.threads, w->word[4], "threads", TK_MAX_THREADS, error));
    TRY(read_number(&blocks, w->word[6], "blocks", MAX_BLOCKS, error));
    e->blocks = (int)blocks;
    return read_number(&e->tile_bytes, w->word[7], "the tile", MAX_CACHE_BYTES, error);
}

/* ---- Costs ---- */

static bool is_cost(const words *w)
{
    return w->count > 0 && strcmp(w->word[0], "cost") == 0;
}

/* A file has whole thousandths, so that no locale's decimal mark can change it. */
enum { COST_UNIT = 1000 };

static int find_cost(const words *w)
{
    int i = 0;
    while (i < COST_COUNT && strcmp(w->word[1], tk_cost_names[i]) != 0)
        i++;
    return i;
}

static tk_status read_cost(tuning *t, const words *w, tk_error *error)
{
    if (w->count != 3)
        return FAIL(error, TK_ERROR_ARGUMENT, "a cost has a name and a whole number");
    if (find_cost(w) == COST_COUNT)
        return FAIL(error, TK_ERROR_ARGUMENT, "there is no cost \"%.40s\"", w->word[1]);
    int64_t value;
    TRY(read_number(&value, w->word[2], w->word[1], INT64_C(1) << 40, error));
    if (!t->calibrated)
        t->costs = tk_machine()->costs;
    t->calibrated = true;
    *cost_at(&t->costs, find_cost(w)) = (double)value / COST_UNIT;
    return TK_OK;
}

/* ---- Reading ---- */

static int version_of(const words *w)
{
    return says(w, FIRST_LINE " 1") ? 1 : says(w, FIRST_LINE " 2") ? 2 : 0;
}

static tk_status read_lines(tuning *t, FILE *file, const char *cpu, int *line, tk_error *error)
{
    words w;
    char cpu_line[LINE_BYTES];
    snprintf(cpu_line, sizeof cpu_line, "cpu %s", cpu);
    TRY(next_line(&w, file, line, error));
    const int version = version_of(&w);
    if (version == 0)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "a tuning file that this release reads starts with \"" FIRST_LINE " 1\", or 2");
    TRY(next_line(&w, file, line, error));
    if (w.count > 0 && !says(&w, cpu_line))
        return FAIL(error, TK_ERROR_UNSUPPORTED, "the file is for another CPU than this %s", cpu);

    for (;;) {
        TRY(next_line(&w, file, line, error));
        if (w.count == 0)
            return FAIL(error, TK_ERROR_ARGUMENT,
                        "the file is cut short: its last line must be \"end\"");
        if (says(&w, "end"))
            break;
        if (version > 1 && is_cost(&w)) {
            TRY(read_cost(t, &w, error));
            continue;
        }
        tuning_entry entry;
        TRY(read_entry(&entry, &w, error));
        TRY(tk_add_entry(t, &entry, error));
    }
    TRY(next_line(&w, file, line, error));
    return w.count ? FAIL(error, TK_ERROR_ARGUMENT, "nothing may follow \"end\"") : TK_OK;
}

tk_status tk_read_tuning(tuning *t, FILE *file, const char *cpu, tk_error *error)
{
    int line = 0;
    const tk_status status = read_lines(t, file, cpu, &line, error);
    char where[32];
    snprintf(where, sizeof where, "line %d", line);
    if (status != TK_OK)
        tk_blame(error, where);
    return status;
}

/* ---- Writing ---- */

static void end_line(FILE *file, const char *comment)
{
    fprintf(file, "%s%.256s\n", comment ? " " : "", comment ? comment : "");
}

/* For these two, `comment` may be NULL. */
static void write_cost(FILE *file, costs c, int index, const char *comment)
{
    fprintf(file, "cost %s %" PRId64, tk_cost_names[index],
            max64(1, (int64_t)(*cost_at(&c, index) * COST_UNIT + 0.5)));
    end_line(file, comment);
}

static void write_entry(FILE *file, const tuning_entry *e, const char *comment)
{
    const tuning_key *s = &e->key;
    const operator_def *const *op = tk_operators;
    while ((uint64_t)(*op)->number != s->call_key >> TK_KEY_OPERATOR_SHIFT)
        op++;
    fprintf(file, "%s 0x%" PRIx64, (*op)->about.name, s->call_key & OWN_KEY_BITS);
    for (int d = 0; d < TK_MAX_RANK && s->shape.bits[d]; d++)
        fprintf(file, "%c%" PRId64, d ? 'x' : ' ', INT64_C(1) << (s->shape.bits[d] - 1));
    fprintf(file, " %s %" PRId64 " %s %d %" PRId64, s->isa, s->threads,
            (*op)->splits[e->split].info.name, e->blocks, e->tile_bytes);
    end_line(file, comment);
}

/* What has no line yet. */
static void write_rest(FILE *file, const tuning *t, int first_entry, const bool *has_line)
{
    for (int i = 0; t->calibrated && i < COST_COUNT; i++)
        if (!has_line[i])
            write_cost(file, t->costs, i, NULL);
    for (int i = first_entry; i < t->count; i++)
        write_entry(file, &t->entries[i], NULL);
}

void tk_write_tuning(FILE *file, const tuning *t, const char *cpu)
{
    fprintf(file, FIRST_LINE " %d\ncpu %s\n# operator key shape target threads split blocks tile\n",
            1 + t->calibrated, cpu);
    write_rest(file, t, 0, (const bool[COST_COUNT]){false});
    fputs("end\n", file);
}

/* Entries are in the table in the order of their lines, and the new ones after them. */
void tk_rewrite_tuning(FILE *file, const tuning *t, FILE *old)
{
    int written = 0;
    bool has_line[COST_COUNT] = {false};
    for (words w; !feof(old) && read_line(&w, old, NULL) == TK_OK && (*w.line || !feof(old));) {
        const char *comment = strchr(w.line, '#');
        tuning_entry entry;
        if (says(&w, "end"))
            write_rest(file, t, written, has_line);
        const int place =
            read_entry(&entry, &w, NULL) == TK_OK ? find_entry(t, entry.key) : t->count;
        if (place < t->count) {
            write_entry(file, &t->entries[place], comment);
            written = (int)max64(written, place + 1);
        } else if (is_cost(&w)) {
            write_cost(file, t->costs, find_cost(&w), comment);
            has_line[find_cost(&w)] = true;
        } else if (t->calibrated && version_of(&w) == 1) {
            fputs(FIRST_LINE " 2", file);
            end_line(file, comment);
        } else {
            fprintf(file, "%s\n", w.line);
        }
    }
}
