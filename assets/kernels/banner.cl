// Edit and save this while the example runs: the banner changes at once.
#include <bevy_opencl/noise.clh>

// The place of the cloth's point `uv`. The edge at u = 0 is held by the pole.
static float3 cloth(float2 uv, float time) {
    const float slack = pow(max(uv.x, 0.0f) + 0.002f, 0.7f);
    const float gust = simplex_noise((float3)(1.1f * uv.x - 0.5f * time, 0.7f * uv.y, 0.2f * time));
    const float fold = sin(13.0f * uv.x + 4.0f * uv.y - 4.0f * time + 1.5f * gust);
    const float ripple = sin(31.0f * uv.x - 9.0f * uv.y - 9.0f * time + 2.0f * gust);
    return (float3)(6.0f * uv.x, 3.4f * (1.0f - uv.y) + slack * (0.1f * fold - 0.5f * uv.x),
                    slack * (0.42f * fold + 0.05f * ripple + 0.25f * gust));
}

// Each work item makes one vertex of a grid.
kernel void wave(global float3 *positions, global float3 *normals, global float4 *colors,
                 float time) {
    const float2 last = (float2)(get_global_size(0), get_global_size(1)) - 1.0f;
    const float2 uv = (float2)(get_global_id(0), get_global_id(1)) / last;
    const float3 here = cloth(uv, time);
    const float3 along = cloth(uv + (float2)(0.002f, 0.0f), time) - here;
    const float3 down = cloth(uv + (float2)(0.0f, 0.002f), time) - here;
    const float3 dye = 0.5f + 0.5f * cos(3.6f * uv.x + 1.2f * uv.y + (float3)(0.0f, 4.4f, 2.6f));

    const size_t index = get_global_id(1) * get_global_size(0) + get_global_id(0);
    positions[index] = here;
    normals[index] = normalize(cross(down, along));
    colors[index] = (float4)(0.02f + 0.85f * dye * dye, 1.0f);
}
