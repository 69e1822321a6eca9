/* The limit that tiling and the drivers share for strided operands. */
#ifndef TILING_SHARED_COPY_TILE_H
#define TILING_SHARED_COPY_TILE_H

/* A strided run reaches a stage through a contiguous tile of this size, on the stack. */
enum { COPY_TILE_BYTES = 2048 };

#endif
