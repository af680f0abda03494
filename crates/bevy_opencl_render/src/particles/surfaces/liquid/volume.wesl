// Adds up the liquid along each ray, at a low resolution.

import super::screen::{NOWHERE, ball_of, corner_of, depth_of_distance, pixel_size};
import package::particles::records::{ROUND_MEAN, color_of, glow_at, styles};

@group(1) @binding(0) var nearest: texture_2d<f32>;

// The side of the cube that a ball stands for, in radii.
const SPACING: f32 = 4.0 / 3.0;
// Glows of this radius add up evenly over a lattice of spacing 1, be it of particles or of texels.
const EVEN_RADIUS: f32 = 1.55;
// In clarities. More is no more opaque, and could overflow.
const MOST_DEPTH: f32 = 16.0;

struct Fragment {
    @builtin(position) position: vec4<f32>,
    @location(0) offset: vec2<f32>,
    @location(1) @interpolate(flat) absorption: vec4<f32>,
    @location(2) @interpolate(flat) tint: vec4<f32>,
    // The thickness at its middle, its distance and its radius.
    @location(3) @interpolate(flat) sizes: vec3<f32>,
}

struct Sums {
    // The optical depth of each channel, and the thickness in clarities.
    @location(0) absorption: vec4<f32>,
    // A weighted sum of colours, and that of the weights.
    @location(1) tint: vec4<f32>,
    @location(2) thickness: f32,
}

@vertex
fn vertex(@builtin(instance_index) instance: u32, @builtin(vertex_index) index: u32) -> Fragment {
    let ball = ball_of(instance, index);
    var out: Fragment;
    if ball.radius > 0.0 && ball.distance > -ball.radius {
        let spacing = SPACING * ball.radius;
        let radius = EVEN_RADIUS * max(spacing, f32(constants::COARSENESS) * pixel_size(ball.distance));
        let thickness = spacing * spacing * spacing / (4.0 * radius * radius * ROUND_MEAN);
        let clarities = min(thickness / styles[ball.cloud.style].surface.w, MOST_DEPTH);
        let color = color_of(ball.cloud, ball.particle).rgb;
        out.position = corner_of(ball, radius, depth_of_distance(max(ball.distance - ball.radius, 0.0)));
        out.offset = ball.offset;
        out.absorption = vec4(-log(clamp(color, vec3(1e-3), vec3(1.0))), 1.0) * clarities;
        out.tint = vec4(color, 1.0) * max(clarities, 0.02);
        out.sizes = vec3(thickness, ball.distance, ball.radius);
    }
    return out;
}

@fragment
fn fragment(in: Fragment) -> Sums {
    let surface = textureLoad(nearest, vec2<i32>(in.position.xy), 0).x * NOWHERE;
    // In diameters.
    let sunk = (in.sizes.y - surface) / (2.0 * in.sizes.z);
    // The glow of a ball that is well in front of the surface has spread to a ray that misses it.
    let share = glow_at(in.offset) * smoothstep(-3.0, -1.5, sunk);
    // Scattered light comes from the murkiest liquid near the surface.
    let showing = share / pow(1.0 + max(sunk, 0.0), 3.0);
    return Sums(in.absorption * share, in.tint * showing, in.sizes.x * share);
}
