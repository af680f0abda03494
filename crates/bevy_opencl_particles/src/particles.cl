// Births, motion and the renderer's records for every emitter, in one pass over the pool.
#include <bevy_opencl/forces.clh>
#include <bevy_opencl/noise.clh>
#include <bevy_opencl/random.clh>

// A page holds one array of PAGE floats for each attribute, so neighbours read neighbouring words.
#define PAGE 256
enum { POSITION = 0, VELOCITY = 3, AGE = 6, ATTRIBUTES = 7 };

#define FREE_PAGE UINT_MAX
#define NOT_DRAWN UINT_MAX

typedef struct {
    float4 rows[3];           // The transform to world space.
    float4 travel_and_radius; // How far the emitter moved in this step.
    float4 velocity_and_attraction;
    float4 gravity_and_drag;
    float4 noise_shift_and_strength;
    float2 speed;    // From x to y.
    float2 lifetime; // From x to y.
    float noise_frequency;
    uint fills_shape;
    float youngest_age; // Of the rate's last particle, at the end of this step.
    float birth_interval;
    // `count` particles are numbered from `oldest_serial`: the survivors of earlier steps, then the
    // burst, then the rate's.
    uint oldest_serial;
    uint count;
    uint survivors;
    uint burst;
    uint seed;
    uint first_record;
} Emitter;

typedef struct {
    float3 position;
    float3 velocity;
    float age;
} Particle;

static inline size_t slot_of(uint page, uint lane) {
    return (size_t)page * ATTRIBUTES * PAGE + lane;
}

static inline float3 load_vector(global const float *at) {
    return (float3)(at[0], at[PAGE], at[2 * PAGE]);
}

static inline void store_vector(global float *at, float3 vector) {
    at[0] = vector.x;
    at[PAGE] = vector.y;
    at[2 * PAGE] = vector.z;
}

static inline Particle load_particle(global const float *slot) {
    const Particle particle = {load_vector(slot + POSITION * PAGE),
                               load_vector(slot + VELOCITY * PAGE), slot[AGE * PAGE]};
    return particle;
}

// Derived from the serial number, which saves storing it.
static inline float lifetime_of(global const Emitter *emitter, uint serial) {
    if (emitter->lifetime.x == emitter->lifetime.y) {
        return emitter->lifetime.x;
    }
    const float unit = random_unit(hash_word(hash_word(emitter->seed) + serial));
    return mix(emitter->lifetime.x, emitter->lifetime.y, unit);
}

static inline float3 to_world(global const Emitter *emitter, float3 vector, float w) {
    const float4 local_vector = (float4)(vector, w);
    return (float3)(dot(emitter->rows[0], local_vector), dot(emitter->rows[1], local_vector),
                    dot(emitter->rows[2], local_vector));
}

// `behind` is how much of the step's travel the emitter still had ahead of it at the birth.
static inline Particle newborn(global const Emitter *emitter, uint serial, float behind) {
    const uint4 words = philox((uint4)(serial, 0, 0, 0), (uint2)(emitter->seed, 0));
    const float3 direction = random_direction(words.xy);
    const float reach = emitter->fills_shape ? cbrt(random_unit(words.z)) : 1.0f;
    const float speed = mix(emitter->speed.x, emitter->speed.y, random_unit(words.w));
    const float3 offset = direction * (reach * emitter->travel_and_radius.w);
    const Particle particle = {
        to_world(emitter, offset, 1.0f) - behind * emitter->travel_and_radius.xyz,
        to_world(emitter, direction * speed + emitter->velocity_and_attraction.xyz, 0.0f), 0.0f};
    return particle;
}

// Under this value of drag * time, a series replaces exp(), whose uses here would cancel.
#define SERIES_LIMIT 0.25f

// The exact motion under linear drag and a constant acceleration, so that neither depends on the
// frame rate.
static inline Particle advanced(Particle particle, float3 acceleration, float drag, float time,
                                bool is_plain) {
    const float x = drag * time;
    // (1 - exp(-x)) / x, and (1 - that) / x.
    float first, second;
    if (is_plain || x < SERIES_LIMIT) {
        second = 0.5f - x * (1.0f / 6 - x * (1.0f / 24 - x * (1.0f / 120 - x * (1.0f / 720))));
        first = 1.0f - x * second;
    } else {
        first = (1.0f - exp(-x)) / x;
        second = (1.0f - first) / x;
    }
    particle.position += (particle.velocity * first + acceleration * (second * time)) * time;
    particle.velocity += (acceleration - particle.velocity * drag) * (first * time);
    particle.age += time;
    return particle;
}

// `is_plain` is a constant, and promises a survivor that feels only gravity and mild drag.
static inline __attribute__((always_inline)) void
step_particle(global float *slot, global const Emitter *emitter, uint serial,
              global const Attractor *attractors, uint attractor_count, float step_length,
              global float4 *records, bool is_plain) {
    const uint index = serial - emitter->oldest_serial;
    Particle particle;
    float time = step_length;
    if (is_plain || index < emitter->survivors) {
        particle = load_particle(slot);
    } else if (index < emitter->count) {
        float behind = 0.0f;
        if (index - emitter->survivors >= emitter->burst) {
            const float younger = emitter->count - 1 - index;
            time = min(emitter->youngest_age + younger * emitter->birth_interval, step_length);
            behind = time / step_length;
        }
        particle = newborn(emitter, serial, behind);
    } else {
        return;
    }

    const float lifetime = lifetime_of(emitter, serial);
    const bool lives = particle.age + time < lifetime;
    float3 acceleration = emitter->gravity_and_drag.xyz;
    if (!is_plain && lives) {
        // Fields are sampled halfway, which makes the step second order and keeps orbits closed.
        const float3 halfway = particle.position + particle.velocity * (0.5f * time);
        const float4 noise = emitter->noise_shift_and_strength;
        const float pull = emitter->velocity_and_attraction.w;
        if (noise.w != 0.0f) {
            acceleration += noise.w * curl_noise((halfway - noise.xyz) * emitter->noise_frequency);
        }
        if (pull != 0.0f) {
            acceleration += pull * attraction(attractors, attractor_count, halfway);
        }
    }
    particle = advanced(particle, acceleration, emitter->gravity_and_drag.w, time, is_plain);
    store_vector(slot + POSITION * PAGE, particle.position);
    store_vector(slot + VELOCITY * PAGE, particle.velocity);
    slot[AGE * PAGE] = lives ? particle.age : INFINITY;
    if (emitter->first_record != NOT_DRAWN) {
        const float4 record = (float4)(particle.position, particle.age / lifetime);
        records[emitter->first_record + index] = lives ? record : (float4)NAN;
    }
}

kernel void step_particles(global float *restrict state, global const uint2 *restrict owners,
                           global const Emitter *restrict emitters,
                           global const Attractor *restrict attractors, uint attractor_count,
                           float step_length, global float4 *restrict records) {
    // From the group's id, so that compilers see that a whole group has one emitter.
    const uint group_start = get_group_id(0) * get_local_size(0);
    const uint page = group_start / PAGE;
    const uint first_lane = group_start % PAGE;
    const uint2 owner = owners[page];
    if (owner.x == FREE_PAGE) {
        return;
    }
    global const Emitter *emitter = emitters + owner.x;
    global float *slots = state + slot_of(page, first_lane);
    const uint first_serial = owner.y + first_lane;
    const uint first_index = first_serial - emitter->oldest_serial;
    const bool is_plain = first_index < emitter->survivors &&
                          first_index + get_local_size(0) <= emitter->survivors &&
                          emitter->noise_shift_and_strength.w == 0.0f &&
                          (attractor_count == 0 || emitter->velocity_and_attraction.w == 0.0f) &&
                          emitter->gravity_and_drag.w * step_length < SERIES_LIMIT;
    if (is_plain) {
        // CPU drivers loop over a group from barrier to barrier, so this runs the test above once.
        barrier(CLK_LOCAL_MEM_FENCE);
        step_particle(slots + get_local_id(0), emitter, first_serial + get_local_id(0), attractors,
                      attractor_count, step_length, records, true);
    } else {
        step_particle(slots + get_local_id(0), emitter, first_serial + get_local_id(0), attractors,
                      attractor_count, step_length, records, false);
    }
}

// Copies one emitter's particles out of its `pages`, oldest first.
kernel void gather_particles(global const float *state, global const uint *pages,
                             global const Emitter *emitters, global float8 *particles) {
    const uint id = get_global_id(0);
    const uint index = id - emitters->oldest_serial % PAGE;
    if (index < emitters->count) {
        const Particle particle = load_particle(state + slot_of(pages[id / PAGE], id % PAGE));
        const float lifetime = lifetime_of(emitters, emitters->oldest_serial + index);
        particles[index] = (float8)(particle.position, particle.age, particle.velocity, lifetime);
    }
}

// Packs the listed `pages` of `source` into `target`.
kernel void move_pages(global const float *source, global const uint *pages, global float *target) {
    const uint page = get_global_id(0) / PAGE;
    const uint lane = get_global_id(0) % PAGE;
    for (int array = 0; array < ATTRIBUTES; array++) {
        target[slot_of(page, lane) + array * PAGE] =
            source[slot_of(pages[page], lane) + array * PAGE];
    }
}
