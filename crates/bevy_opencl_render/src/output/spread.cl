// Copies rows of `width` units between buffers that space them differently.

#ifndef UNIT
#define UNIT uint
#endif

kernel void spread_rows(global const void *source, ulong source_stride, global void *target,
                        ulong first, ulong target_stride, uint width, uint count) {
    const uint index = (uint)get_global_id(0), row = index / width, column = index % width;
    if (get_global_id(0) < count) {
        ((global UNIT *)target)[first + row * target_stride + column] =
            ((global const UNIT *)source)[row * source_stride + column];
    }
}
