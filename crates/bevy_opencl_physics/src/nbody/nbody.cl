#include <bevy_opencl/search.clh>

// These match `program.rs`.
#define GROUP 128
#define BLOCK (GROUP * LANES)

// A value for each body of a work item. A CPU takes them as one vector.
#define LANES 8
typedef float8 Lanes;
#define load_lanes vload8
#define store_lanes vstore8

// With everything kept under these, no sum overflows, and so no NaN can arise.
#define MOST_MAGNITUDE 1e30f
#define MOST_SOURCE_PLACE 1e18f
#define MOST_SOURCE_PULL 1e12f

typedef struct {
    float4 place;  // `w` is the mass.
    float4 motion; // `w` is the value.
    float4 before; // `w` has the bits of the id.
} Body;

static float3 advanced(float3 value, float3 rate, float dt) {
    return clamp(value + rate * dt, -MOST_MAGNITUDE, MOST_MAGNITUDE);
}

#ifdef __NV_CL_C_VERSION
// Softening rules out denormals, and NVIDIA's `native_rsqrt` is slower for handling them.
static Lanes inverse_roots(Lanes squares) {
    float lanes[LANES];
    store_lanes(squares, 0, lanes);
#pragma unroll
    for (uint lane = 0; lane < LANES; lane++) {
        __asm__("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(lanes[lane]));
    }
    return load_lanes(0, lanes);
}
#else
#define inverse_roots native_rsqrt
#endif

// After a leading 0, `gaps` has the number of kept bodies that come before each dropped one.
kernel void keep_bodies(global const Body *from, global const uint *gaps, uint gap_count,
                        uint count, global Body *to) {
    const uint id = get_global_id(0);
    if (id < count) {
        to[id] = from[id + last_at_most(gaps, 1, gap_count + 1, id)];
    }
}

// A step in which nothing moves.
kernel void hold_bodies(global Body *bodies, uint count) {
    const uint id = get_global_id(0);
    if (id < count) {
        bodies[id].before.xyz = bodies[id].place.xyz;
    }
}

// A source is a place in units of 2^`unit_exponent`, and the acceleration one unit away from it.
kernel void drift_bodies(global Body *bodies, uint count, float dt, uint starts_step,
                         float constant_g, int unit_exponent, global float4 *sources) {
    const uint id = get_global_id(0);
    if (id >= count) {
        return;
    }
    const float4 start = bodies[id].place;
    const float3 place = advanced(start.xyz, bodies[id].motion.xyz, 0.5f * dt);
    if (starts_step) {
        bodies[id].before.xyz = start.xyz;
    }
    bodies[id].place.xyz = place;
    int g_exponent;
    const float g_fraction = frexp(constant_g, &g_exponent);
    const float pull = ldexp(start.w * g_fraction, g_exponent - 2 * unit_exponent);
    const float3 scaled = place * ldexp(1.0f, -unit_exponent);
    sources[id] = (float4)(clamp(scaled, -MOST_SOURCE_PLACE, MOST_SOURCE_PLACE),
                           fmin(pull, MOST_SOURCE_PULL));
}

static float4 source_or_nothing(global const float4 *sources, uint count, uint index) {
    return index < count ? sources[index] : (float4)(0.0f);
}

// `sum` less the dot product.
static float less_products(float sum, Lanes a, Lanes b) {
    return sum - a.s0 * b.s0 - a.s1 * b.s1 - a.s2 * b.s2 - a.s3 * b.s3 - a.s4 * b.s4 - a.s5 * b.s5 -
           a.s6 * b.s6 - a.s7 * b.s7;
}

// Each group meets its own block of bodies with the one a shift further round, and works out each
// pair once for both bodies. Every shift fills two rows of `pulls`: the accelerations of the own
// blocks, and of the others. A body's pull on itself is zero, as is that of the padding.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
pull_bodies(global const float4 *restrict sources, uint count, uint first_shift,
            float softening_squared, global float4 *restrict pulls) {
    local float4 tile[GROUP], reactions[GROUP];
    const uint item = get_local_id(0), blocks = get_num_groups(0);
    const uint shift = first_shift + get_group_id(1);
    const uint own = get_group_id(0) * BLOCK + item;
    const uint other = (get_group_id(0) + shift) % blocks * BLOCK;
    // Otherwise the other block has a group of its own for the same pairs.
    const bool reacts = 2 * shift % blocks != 0;
    global float4 *own_row = pulls + 2 * get_group_id(1) * blocks * BLOCK;
    global float4 *other_row = own_row + blocks * BLOCK;

    float xs[LANES], ys[LANES], zs[LANES], ws[LANES];
#pragma unroll
    for (uint lane = 0; lane < LANES; lane++) {
        const float4 body = source_or_nothing(sources, count, own + lane * GROUP);
        xs[lane] = body.x, ys[lane] = body.y, zs[lane] = body.z, ws[lane] = body.w;
    }
    const Lanes x = load_lanes(0, xs), y = load_lanes(0, ys), z = load_lanes(0, zs);
    const Lanes w = load_lanes(0, ws);
    Lanes sum_x = 0.0f, sum_y = 0.0f, sum_z = 0.0f;

    const uint end = min(other + BLOCK, count);
    for (uint base = other; base < end; base += GROUP) {
        tile[item] = source_or_nothing(sources, count, base + item);
        reactions[item] = 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        // In each turn every work item has another source, so no two add to the same reaction.
        for (uint turn = 0; turn < GROUP; turn++) {
            const uint at = (item + turn) % GROUP;
            const float4 source = tile[at], reaction = reactions[at];
            const Lanes dx = source.x - x, dy = source.y - y, dz = source.z - z;
            const Lanes squares = dx * dx + (dy * dy + (dz * dz + softening_squared));
            const Lanes inverse = inverse_roots(squares), cube = inverse * inverse * inverse;
            const Lanes on_own = source.w * cube, on_source = w * cube;
            sum_x += dx * on_own, sum_y += dy * on_own, sum_z += dz * on_own;
            reactions[at] = (float4)(less_products(reaction.x, dx, on_source),
                                     less_products(reaction.y, dy, on_source),
                                     less_products(reaction.z, dz, on_source), reaction.w);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        other_row[base + item] = reacts ? reactions[item] : (float4)(0.0f);
    }

    store_lanes(sum_x, 0, xs), store_lanes(sum_y, 0, ys), store_lanes(sum_z, 0, zs);
#pragma unroll
    for (uint lane = 0; lane < LANES; lane++) {
        own_row[own + lane * GROUP] = (float4)(xs[lane], ys[lane], zs[lane], 0.0f);
    }
}

// In a fixed order.
kernel void add_pulls(global const float4 *restrict pulls, uint rows, uint stride, uint is_first,
                      uint count, global float4 *restrict accelerations) {
    const uint id = get_global_id(0);
    if (id >= count) {
        return;
    }
    float4 sum = 0.0f;
    for (uint row = 0; row < rows; row++) {
        sum += pulls[row * stride + id];
    }
    accelerations[id] = is_first ? sum : accelerations[id] + sum;
}

// The kick, and the drift of the substep's second half.
kernel void kick_bodies(global Body *bodies, uint count, float dt,
                        global const float4 *accelerations) {
    const uint id = get_global_id(0);
    if (id < count) {
        const float3 velocity = advanced(bodies[id].motion.xyz, accelerations[id].xyz, dt);
        bodies[id].motion.xyz = velocity;
        bodies[id].place.xyz = advanced(bodies[id].place.xyz, velocity, 0.5f * dt);
    }
}

kernel void draw_bodies(global const Body *bodies, uint count, float share, uint has_motion,
                        global float4 *records, uint first) {
    const uint id = get_global_id(0);
    if (id >= count) {
        return;
    }
    const Body body = bodies[id];
    global float4 *record = records + first + id * (1 + has_motion);
    record[0] = (float4)(mix(body.before.xyz, body.place.xyz, share), body.motion.w);
    if (has_motion) {
        record[1] = (float4)(body.motion.xyz, 0.0f);
    }
}
