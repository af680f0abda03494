#include <bevy_opencl/search.clh>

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

// `SortedCloud` in `sort.rs`.
typedef struct {
    float4 eye_plane; // In the records' space.
    uint first, first_record, stride;
} SortedCloud;

// Keys that sort particles by their cloud and then from far to near, and each one's index in its
// cloud.
kernel void depth_keys(global const float4 *records, global const void *table, uint first_cloud,
                       uint cloud_count, uint count, global uint *keys, global uint *indices) {
    const uint id = get_global_id(0);
    if (id >= count) {
        return;
    }
    global const SortedCloud *clouds = (global const SortedCloud *)table + first_cloud;
    const uint cloud = last_at_most(&clouds->first, sizeof(SortedCloud) / 4, cloud_count, id);
    const uint index = id - clouds[cloud].first;
    const float3 place = records[clouds[cloud].first_record + index * clouds[cloud].stride].xyz;
    const uint depth = as_uint(dot(clouds[cloud].eye_plane, (float4)(place, 1.0f)));
    const uint nearness = depth >> 31 ? depth : depth ^ 0x7FFFFFFFu;
    const uint cloud_bits = 32 - clz(cloud_count - 1);
    keys[id] = rotate(cloud, 32 - cloud_bits) | nearness >> cloud_bits;
    indices[id] = index;
}

kernel void store_order(global const uint *indices, uint count, global float4 *records,
                        uint first) {
    const size_t id = get_global_id(0);
    if (id < count) {
        ((global uint *)(records + first))[id] = indices[id];
    }
}
