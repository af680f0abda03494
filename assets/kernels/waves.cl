// Edit and save this while the example runs: the surface changes at once.

// Each work item places one point of a square sheet. `w` picks the point's colour.
kernel void ripple(global float4 *points, float time) {
    const float2 cell = (float2)(get_global_id(0), get_global_id(1));
    const float2 at = (cell / get_global_size(0) - 0.5f) * 10.0f;
    const float first = distance(at, (float2)(-1.8f, 0.6f));
    const float second = distance(at, (float2)(2.0f, -1.2f));
    const float height = sin(4.0f * first - 3.0f * time) / (2.0f + first) +
                         sin(5.0f * second - 4.0f * time) / (2.5f + second);
    const size_t index = get_global_id(1) * get_global_size(0) + get_global_id(0);
    points[index] = (float4)(at.x, height, at.y, height);
}
