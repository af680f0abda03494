// What is done to pages in the same way for every effect.
#include <bevy_opencl/particles/emitter.clh>

// Copies page `x` of `source` to page `y` of `target`, for each of `moves`. For each of the
// target's arrays, `origins` has the source's array, or else NOWHERE and the bits to start with.
kernel void move_pages(global const float *source, uint source_arrays, global float *target,
                       uint target_arrays, global const uint2 *moves, global const uint2 *origins) {
    const uint2 pages = moves[get_global_id(0) / PAGE];
    const uint lane = get_global_id(0) % PAGE;
    for (uint array = 0; array < target_arrays; array++) {
        const uint2 origin = origins[array];
        target[slot_of(pages.y, lane, target_arrays) + array * PAGE] =
            origin.x == NOWHERE ? as_float(origin.y)
                                : source[slot_of(pages.x, lane, source_arrays) + origin.x * PAGE];
    }
}

#define TEAM 32
// The count of the living, and then maxima: of the inverted index, the negated position, the
// position and the squared speed. All start from zero bits.
#define MEASURE_WORDS 9

// Bits that sort as the numbers do.
static inline uint3 ordered(float3 numbers) {
    const uint3 bits = as_uint3(numbers);
    return bits ^ ((bits >> 31) * 0x7FFFFFFFu | 0x80000000u);
}

// One work-group for each page.
kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void
measure_particles(global const float *state, uint arrays, global const uint2 *owners,
                  global const void *emitters, global uint *measures) {
    local uint shares[TEAM][MEASURE_WORDS];
    const uint2 owner = owners[get_group_id(0)];
    global const Emitter *emitter = (global const Emitter *)emitters + owner.x;
    // Not a return, since PoCL miscompiles one that comes before this barrier.
    const bool is_measured = owner.x != NOWHERE && emitter->measure_at != NOWHERE;
    const uint member = get_local_id(0);
    uint count = 0;
    uint8 most = 0;
    for (uint lane = member; is_measured && lane < PAGE; lane += TEAM) {
        const uint index = owner.y + lane - emitter->oldest_serial;
        global const float *slot = state + slot_of(get_group_id(0), lane, arrays);
        if (index < emitter->count && slot[AGE_AT * PAGE] < INFINITY) {
            const float3 position = load_3(slot + POSITION_AT * PAGE);
            const float3 velocity = load_3(slot + VELOCITY_AT * PAGE);
            count++;
            most = max(most, (uint8)(~index, ordered(-position), ordered(position),
                                     as_uint(dot(velocity, velocity))));
        }
    }
    shares[member][0] = count;
    vstore8(most, 0, &shares[member][1]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_measured && member < MEASURE_WORDS) {
        uint all = 0;
        for (int i = 0; i < TEAM; i++) {
            all = member == 0 ? all + shares[i][0] : max(all, shares[i][member]);
        }
        global uint *word = measures + emitter->measure_at * MEASURE_WORDS + member;
        if (member == 0) {
            atomic_add(word, all);
        } else {
            atomic_max(word, all);
        }
    }
}
