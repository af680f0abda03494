// Edit and save this while the example runs: the flock changes its ways at once.

#include <bevy_opencl/neighbors.clh>
#include <bevy_opencl/noise.clh>

#define SEPARATION 4.0f
#define ALIGNMENT 5.0f
#define COHESION 1.2f

typedef struct {
    float4 place; // `w` is how much of its wings it shows.
    float4 velocity;
} Bird;

// Reynolds's three rules, as an acceleration.
static float3 flocking(NeighborGrid grid, global const Bird *birds, uint own) {
    const Bird bird = birds[own];
    float3 apart = 0.0f, heading = 0.0f, middle = 0.0f;
    float seen = 1e-3f;
    NeighborSearch search = neighbors_of(grid, bird.place.xyz);
    for (Neighbor neighbor; next_neighbor(&search, &neighbor);) {
        if (neighbor.index != own) {
            const float distance = sqrt(neighbor.distance_squared) + 1e-4f;
            const float crowding = max(1.0f - 1.5f * distance / grid.radius, 0.0f);
            apart -= neighbor.offset * (crowding / distance);
            heading += birds[neighbor.index].velocity.xyz - bird.velocity.xyz;
            middle += neighbor.offset;
            seen += 1.0f;
        }
    }
    return SEPARATION * apart + (ALIGNMENT * heading + COHESION * middle) / seen;
}

// The pull of the roost, the gusts, and the fear of a falcon that loops through the flock. `place`
// is in ranges.
static float3 surroundings(float3 place, float time) {
    const float3 from_roost = place * (float3)(0.75f, 1.7f, 1.0f);
    const float3 home = -from_roost * dot(from_roost, from_roost);
    const float3 gust = curl_noise(0.33f * place + (float3)(0.0f, 0.06f * time, 0.0f));
    const float3 falcon = sin(time * (float3)(0.5f, 0.9f, 0.7f)) * (float3)(1.2f, 0.3f, 0.5f);
    const float fear = max(1.0f - distance(place, falcon) / 0.35f, 0.0f);
    return 0.35f * home + 0.4f * gust + 1.2f * fear * normalize(place - falcon);
}

kernel void fly(global const Bird *birds, global Bird *next, uint count, float range, float time,
                float dt, NEIGHBOR_GRID_PARAMETERS) {
    if (get_global_id(0) >= count) {
        return;
    }
    const uint own = nth_in_grid(NEIGHBOR_GRID, get_global_id(0));
    const float3 place = birds[own].place.xyz;
    float3 velocity = birds[own].velocity.xyz;
    // A larger flock flies faster, so that it takes as long to cross its range.
    const float3 cruising = 0.4f * range * normalize(velocity);
    const float3 steering =
        flocking(NEIGHBOR_GRID, birds, own) + 0.6f * range * surroundings(place / range, time);
    velocity += (steering + 2.0f * (cruising - velocity)) * dt;
    // A bird banks into its turn. Dark bands cross the flock where many show their wings at once.
    const float3 lift = normalize(steering + (float3)(0.0f, 0.3f * range, 0.0f));
    next[own].place = (float4)(place + velocity * dt, fabs(lift.z));
    next[own].velocity = (float4)(velocity, 0.0f);
}
