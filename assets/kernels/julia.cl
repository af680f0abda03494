// Edit and save this while an example runs: the picture changes at once.

#define MAX_STEPS 256

// Paints a Julia set of `size` pixels, or the band of it that starts at `first_row`.
kernel void julia(write_only image2d_t image, float2 size, float first_row, float time) {
    const int2 pixel = (int2)(get_global_id(0), get_global_id(1));
    // The constant circles just outside the Mandelbrot set's main body, where the spirals are.
    const float turn = 2.55f + 0.35f * sin(0.12f * time);
    const float2 c = 0.512f * (float2)(cos(turn), sin(turn)) -
                     0.262f * (float2)(cos(2.0f * turn), sin(2.0f * turn));
    float2 z = ((float2)(pixel.x, pixel.y + first_row) - 0.5f * size) * (3.2f / size.x);
    int steps = 0;
    for (; steps < MAX_STEPS && dot(z, z) < 256.0f; steps++) {
        z = (float2)(z.x * z.x - z.y * z.y, 2.0f * z.x * z.y) + c;
    }
    float3 color = 0.0f;
    if (steps < MAX_STEPS) {
        const float depth = sqrt(max(steps + 2.0f - log2(log2(dot(z, z))), 0.0f));
        const float3 hue = 0.5f + 0.5f * cos(0.62f * depth + (float3)(2.0f, 2.6f, 3.4f));
        color = hue * smoothstep(0.0f, 4.0f, depth);
    }
    write_imagef(image, pixel, (float4)(color, 1.0f));
}
