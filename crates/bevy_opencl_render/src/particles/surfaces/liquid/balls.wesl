// The distance of the nearest ball, and what its surface is like.

import super::screen::{NOWHERE, ball_of, corner_of, pixel_size};
import package::particles::records::{IS_LIT, styles};

// In pixels. Anything smaller could fall between their centres.
const LEAST_RADIUS: f32 = 0.75;
const UNLIT_ROUGHNESS: f32 = -1.0;

struct Fragment {
    @builtin(position) position: vec4<f32>,
    @location(0) offset: vec2<f32>,
    @location(1) @interpolate(flat) distance: f32,
    // Roughness, metallic, glow and radius.
    @location(2) @interpolate(flat) surface: vec4<f32>,
}

struct Nearest {
    @builtin(frag_depth) distance: f32,
    @location(0) surface: vec4<f32>,
}

@vertex
fn vertex(@builtin(instance_index) instance: u32, @builtin(vertex_index) index: u32) -> Fragment {
    let ball = ball_of(instance, index);
    var out: Fragment;
    if ball.radius > 0.0 && ball.distance > -ball.radius {
        let radius = max(ball.radius, LEAST_RADIUS * pixel_size(ball.distance));
        out = Fragment(corner_of(ball, radius, 0.5), ball.offset, ball.distance, vec4(styles[ball.cloud.style].surface.xyz, radius));
        if (styles[ball.cloud.style].flags & IS_LIT) == 0u {
            out.surface.x = UNLIT_ROUGHNESS;
        }
    }
    return out;
}

@fragment
fn fragment(in: Fragment) -> Nearest {
    let inside = 1.0 - dot(in.offset, in.offset);
    if inside < 0.0 {
        discard;
    }
    return Nearest(saturate((in.distance - sqrt(inside) * in.surface.w) / NOWHERE), in.surface);
}
