// Edit and save this while the playground runs: the grass changes at once.

#include <bevy_opencl/forces.clh>
#include <bevy_opencl/noise.clh>

// The share of its lean that a blade loses in a second is about this.
#define RECOVERY 0.35f

typedef struct {
    float2 root;
    float2 side; // From the root to one edge.
    float2 lean; // From 0, upright, to a length of 1, flat.
    float height;
    float shade;
} Blade;

kernel void sway(global Blade *blades, global float3 *positions, uint count, uint layers,
                 float time, float dt, SIM_WORLD_PARAMETERS) {
    const size_t own = get_global_id(0);
    if (own >= count) {
        return;
    }
    const SimWorld world = SIM_WORLD;
    const Blade blade = blades[own];
    const float3 root = (float3)(blade.root.x, 0.0f, blade.root.y);
    const float2 push = world_push(&world, layers, root).acceleration.xz;
    float2 lean = (blade.lean + 0.2f * push * dt) * exp(-RECOVERY * dt);
    lean /= max(length(lean), 1.0f);
    blades[own].lean = lean;

    const float gust = simplex_noise((float3)(0.4f * blade.root + 0.6f * time, 0.3f * time));
    const float2 curl = 0.3f * normalize((float2)(blade.side.y, -blade.side.x));
    const float2 bend = 2.5f * lean + curl - (0.2f + 0.3f * gust) * (float2)(0.5f, 1.0f);
    const float3 side = (float3)(blade.side.x, 0.0f, blade.side.y);
    const float3 middle = root + 0.55f * blade.height * normalize((float3)(bend.x, 1.6f, bend.y));
    global float3 *vertices = positions + 5 * own;
    vertices[0] = root - side;
    vertices[1] = root + side;
    vertices[2] = middle - 0.7f * side;
    vertices[3] = middle + 0.7f * side;
    vertices[4] = middle + 0.45f * blade.height * normalize((float3)(bend.x, 0.5f, bend.y));
}
