// Copies positions and values out of elements of any layout. Offsets count words, and a negative
// `value_offset` means that there is no value. Words are moved as integers to keep their bits.
kernel void pack_particles(global const void *source, uint stride, uint position_offset,
                           int value_offset, uint count, global float4 *records, uint first) {
    const size_t index = get_global_id(0);
    if (index < count) {
        global const uint *element = (global const uint *)source + index * stride;
        const uint value = value_offset < 0 ? 0 : element[value_offset];
        ((global uint4 *)records)[first + index] =
            (uint4)(vload3(0, element + position_offset), value);
    }
}
