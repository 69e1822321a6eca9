/* A dictionary of pages, for integers that lie in a few narrow ranges, however far apart. */
#ifndef KERNELS_UNIQUE_PAGES_H
#define KERNELS_UNIQUE_PAGES_H

#include "kernels/unique/job.h"

/* All blocks give the same answer. */
bool tk_keys_share_pages(const job *j);

/* It has the phases of the other dictionary. */
void tk_unique_by_pages(const job *j, int phase);

#endif
