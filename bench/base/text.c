#include "bench/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

text text_of(const char *format, ...)
{
    text result;
    va_list values;
    va_start(values, format);
    vsnprintf(result.chars, sizeof result.chars, format, values);
    va_end(values);
    return result;
}

text shape_text(const tk_tensor *tensor)
{
    text result = {""};
    for (int d = 0; d < tensor->rank; d++)
        result = text_of("%s%s%" PRId64, result.chars, d ? "x" : "", tensor->shape[d]);
    return result;
}

text size_text(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    return text_of("%.4g %s", value, units[unit]);
}

text time_text(double seconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = seconds * 1e9;
    int unit = 0;
    for (; value >= 999.5 && unit < COUNT_OF(units) - 1; unit++)
        value /= 1000;
    return text_of("%.*f %s", value < 9.995 ? 2 : value < 99.95, value, units[unit]);
}

text date_text(void)
{
    text result;
    struct tm parts;
    const time_t moment = time(NULL);
    strftime(result.chars, sizeof result.chars, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&moment, &parts));
    return result;
}
