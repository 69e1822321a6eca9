/* A range of rows at a time, inside an engine's own loop: each is quantised just before it is
 * multiplied, while it is in cache. One plan, for the most rows, serves any number. */
#include <stdio.h>

#include <tilekey/tilekey.h>

enum { MOST_ROWS = 64, WIDTH = 256, ROWS_AT_ONCE = 4 };

static float x[MOST_ROWS][WIDTH], scale[MOST_ROWS];
static int8_t y[MOST_ROWS][WIDTH];
static char workspace[2 * sizeof *x];

int main(void)
{
    const tk_quantize_args args = {
        sizeof args,
        .x = &(tk_tensor){NULL, TK_F32, 2, .shape = {MOST_ROWS, WIDTH}},
        .y = &(tk_tensor){NULL, TK_INT8, 2, .shape = {MOST_ROWS, WIDTH}},
        .scale = &(tk_tensor){NULL, TK_F32, 1, .shape = {MOST_ROWS}},
    };
    const tk_options one_thread = {sizeof one_thread, .threads = 1};
    void *buffers[TK_MAX_TENSORS] = {x, [4] = y, scale};
    tk_plan plan;
    tk_call call;
    tk_error error;
    if (tk_quantize_plan(&plan, &args, &one_thread, &error) != TK_OK ||
        tk_bind(&call, &plan, buffers, workspace, sizeof workspace, &error) != TK_OK)
        return puts(error.message), 1;

    const int rows = 10;
    for (int row = 0; row < rows; row++)
        x[row][row] = 127.0f * (float)(row + 1);

    float sum = 0;
    for (int first = 0; first < rows; first += ROWS_AT_ONCE) {
        const int end = first + ROWS_AT_ONCE < rows ? first + ROWS_AT_ONCE : rows;
        if (tk_run_rows(&call, first, end, 0, &error) != TK_OK)
            return puts(error.message), 1;
        for (int row = first; row < end; row++) /* the product would go here */
            sum += (float)y[row][row] * scale[row];
    }
    printf("the diagonal sums to %g\n", sum);
    return sum != 127 * 55;
}
