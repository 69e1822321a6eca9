#include "bench/io/npy.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 1 << 20 };

/* ---- Reading ---- */

__attribute__((noreturn)) static void refuse(const char *path, const char *cause)
{
    die("cannot read %s: %s", path, cause);
}

static void read_exactly(void *to, int64_t bytes, FILE *file, const char *path)
{
    if (fread(to, 1, (size_t)bytes, file) != (size_t)bytes)
        refuse(path, ferror(file) ? strerror(errno) : "it is truncated");
}

static const char *name_foreign_file(const char *path, const unsigned char *start, size_t length)
{
    if (strstr(path, ".safetensors"))
        return "it is a safetensors file; save one of its tensors with numpy.save";
    if (length == 0)
        return "it is empty";
    if (length >= 2 && memcmp(start, "PK", 2) == 0)
        return "it is a zip archive, such as .npz or .pt; save one array with numpy.save";
    if (length >= 2 && start[0] == 0x80 && start[1] <= 5)
        return "it is a pickle, which is never read; save the array with numpy.save";
    return memcmp(start, MAGIC, length) == 0 ? "it is truncated" : "it is not a .npy file";
}

static void read_header(npy_header *header, FILE *file, const char *path)
{
    unsigned char start[MAGIC_BYTES], version[2], size[4] = {0};
    const size_t got = fread(start, 1, sizeof start, file);
    if (ferror(file))
        refuse(path, strerror(errno));
    if (got < sizeof start || memcmp(start, MAGIC, sizeof start) != 0)
        refuse(path, name_foreign_file(path, start, got));
    read_exactly(version, 2, file, path);
    if (version[0] < 1 || version[0] > 3)
        refuse(path, text_of("it has format version %d, and 1 to 3 are read", version[0]).chars);
    read_exactly(size, version[0] == 1 ? 2 : 4, file, path);
    const int64_t length = size[0] | size[1] << 8 | size[2] << 16 | (int64_t)size[3] << 24;
    if (length > MAX_HEADER_BYTES)
        refuse(path, "its header claims to be over 1 MiB long");

    char *dictionary = allocate(length + 1);
    read_exactly(dictionary, length, file, path);
    const char *fault = npy_parse_header(header, dictionary);
    free(dictionary);
    if (fault)
        refuse(path, fault);
}

static void swap_bytes(char *data, int64_t bytes, int64_t width)
{
    for (char *word = data; word < data + bytes; word += width)
        for (int64_t i = 0; i < width / 2; i++) {
            const char first = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = first;
        }
}

void npy_read(npy_header *header, const char *path, bool with_data)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        refuse(path, strerror(errno));
    read_header(header, file, path);

    tk_tensor *t = &header->layout;
    int64_t bytes = header->item_bytes;
    t->strided = header->fortran;
    for (int d = 0; d < t->rank; d++) {
        t->strides[d] = bytes / header->item_bytes; /* Fortran's */
        if (__builtin_mul_overflow(bytes, t->shape[d], &bytes))
            refuse(path, "its shape is more than 2^63 bytes");
    }
    struct stat about;
    if (fstat(fileno(file), &about) == 0 && S_ISREG(about.st_mode) &&
        about.st_size - ftell(file) < bytes)
        refuse(path, text_of("it is truncated: its shape needs %" PRId64
                             " bytes of data, and it has %" PRId64,
                             bytes, (int64_t)(about.st_size - ftell(file)))
                         .chars);
    if (with_data) {
        t->data = allocate_untouched(bytes); /* a pipe's header may claim more than follows */
        read_exactly(t->data, bytes, file, path);
        /* The halves of a complex number are swapped one by one. */
        if (header->swapped)
            swap_bytes(t->data, bytes,
                       t->dtype ? tk_dtype_about(t->dtype)->alignment : header->item_bytes);
    }
    fclose(file);
}

/* ---- Writing ---- */

typedef struct file_path {
    char chars[PATH_MAX];
} file_path;

static file_path output_path(const char *directory, const char *name, bool temporary)
{
    file_path result;
    const text suffix = temporary ? text_of(".%ld.tmp", (long)getpid()) : (text){""};
    if (snprintf(result.chars, PATH_MAX, "%s/%s.npy%s", directory, name, suffix.chars) >= PATH_MAX)
        die("cannot write to %s: the path is too long", directory);
    return result;
}

static void make_directories(const char *directory)
{
    file_path path = output_path(directory, "", false);
    for (char *slash = strchr(path.chars + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path.chars, 0777) != 0 && errno != EEXIST)
            die("cannot make the directory %s: %s", path.chars, strerror(errno));
        *slash = '/';
    }
}

void npy_warn_if_stale(const char *directory, const char *name)
{
    const file_path path = output_path(directory, name, false);
    if (access(path.chars, F_OK) == 0)
        caution("%s is from an earlier run: this one has no such output", path.chars);
}

/* Returns 0 or an errno. */
static int write_file(const char *path, const tk_tensor *tensor)
{
    char dictionary[512];
    npy_format_header(dictionary, sizeof dictionary, tensor);
    const int before = MAGIC_BYTES + 4; /* the data starts on a multiple of 64 */
    const int length = (before + (int)strlen(dictionary) + 64) / 64 * 64 - before;
    const size_t bytes = (size_t)tensor_bytes(tensor);

    FILE *file = fopen(path, "wb");
    if (!file)
        return errno;
    const bool whole = fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 255, length >> 8,
                               length - 1, dictionary) > 0 &&
                       fwrite(tensor->data, 1, bytes, file) == bytes && fflush(file) == 0 &&
                       fsync(fileno(file)) == 0;
    const int fault = whole ? 0 : errno;
    return fclose(file) != 0 && !fault ? errno : fault;
}

void npy_write_all(const char *directory, const char *const *names, const tk_tensor *tensors,
                   int count)
{
    make_directories(directory);
    /* An interruption waits until no temporary file is left. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);

    int fault = 0, last = 0;
    for (int i = 0; i < count && !fault; last = i++) {
        struct stat about;
        const bool in_the_way = stat(output_path(directory, names[i], false).chars, &about) == 0 &&
                                S_ISDIR(about.st_mode);
        fault = in_the_way ? EISDIR
                           : write_file(output_path(directory, names[i], true).chars, &tensors[i]);
    }
    for (int i = 0; i < count && !fault; last = i++)
        if (rename(output_path(directory, names[i], true).chars,
                   output_path(directory, names[i], false).chars) != 0)
            fault = errno;
    if (fault) {
        for (int i = 0; i < count; i++)
            unlink(output_path(directory, names[i], true).chars);
        die("cannot write %s: %s", output_path(directory, names[last], false).chars,
            strerror(fault));
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
