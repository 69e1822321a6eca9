#include <stdio.h>
#include <tilekey/tilekey.h>

int main(void)
{
    float in[8] = {1, 2, 3, 4, 1, 1, -1, 1}, step; /* four gates, then four factors */
    int8_t out[4];
    tk_tensor x = {in, TK_F32, 1, .shape = {8}}, y = {out, TK_INT8, 1, .shape = {4}};
    tk_swiglu_quant_args args = {sizeof args, .x = &x, .y = &y,
                                 .scale = &(tk_tensor){&step, TK_F32}};
    tk_error error;
    if (tk_swiglu_quant(&args, NULL, &error) != TK_OK)
        return puts(error.message), 1;
    printf("%d %d %d %d times %.4f\n", out[0], out[1], out[2], out[3], step);
}
