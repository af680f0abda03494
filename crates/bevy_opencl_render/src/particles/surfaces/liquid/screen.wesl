// What the liquid's passes share. A distance is measured from the near plane, along the view's axis,
// and pixels count from the viewport's corner.

import package::particles::surfaces::geometry::{PER_INSTANCE, is_orthographic};
import package::particles::records::{Cloud, Particle, cloud_of, particle_at, view, width_of};

// The distance where there is no liquid. Textures hold shares of it, to fit a depth buffer.
const NOWHERE: f32 = 16777216.0;

// Of a triangle that covers the viewport.
fn screen_corner(index: u32) -> vec4<f32> {
    return vec4(vec2<f32>(vec2(index >> 1u, index & 1u)) * 4.0 - 1.0, 0.0, 1.0);
}

fn within_viewport(pixel: vec2<i32>) -> vec2<i32> {
    return clamp(pixel, vec2(0), vec2<i32>(view.main_pass_viewport.zw) - 1);
}

// Of the sums along rays.
fn coarse_size() -> vec2<f32> {
    return ceil(view.main_pass_viewport.zw / f32(constants::COARSENESS));
}

fn distance_in(distances: texture_2d<f32>, pixel: vec2<i32>) -> f32 {
    return textureLoad(distances, within_viewport(pixel), 0).x * NOWHERE;
}

fn near_plane() -> f32 {
    let place = view.view_from_clip * vec4(0.0, 0.0, 1.0, 1.0);
    return -place.z / place.w;
}

fn distance_of_depth(depth: f32) -> f32 {
    let place = view.view_from_clip * vec4(0.0, 0.0, max(depth, 1e-12), 1.0);
    return -place.z / place.w - near_plane();
}

fn depth_of_distance(distance: f32) -> f32 {
    let clip = view.clip_from_view * vec4(0.0, 0.0, -near_plane() - distance, 1.0);
    return min(clip.z / clip.w, 1.0);
}

fn pixel_size(distance: f32) -> f32 {
    let scale = select(distance + near_plane(), 1.0, is_orthographic());
    return 2.0 * scale / abs(view.clip_from_view[1][1] * view.main_pass_viewport.w);
}

// In view space.
fn place_at(point: vec2<f32>, distance: f32) -> vec3<f32> {
    let device = (point / view.main_pass_viewport.zw - 0.5) * vec2(2.0, -2.0);
    let clip = view.view_from_clip * vec4(device, 1.0, 1.0);
    let start = clip.xyz / clip.w;
    return start + select(start / -start.z, vec3(0.0, 0.0, -1.0), is_orthographic()) * distance;
}

fn point_of(place: vec3<f32>) -> vec2<f32> {
    let clip = view.clip_from_view * vec4(place, 1.0);
    return (clip.xy / clip.w * vec2(0.5, -0.5) + 0.5) * view.main_pass_viewport.zw;
}

struct Ball {
    cloud: Cloud,
    particle: Particle,
    // In view space.
    center: vec3<f32>,
    distance: f32,
    // Zero if there is nothing to draw.
    radius: f32,
    // Of the vertex, from -1 to 1.
    offset: vec2<f32>,
}

fn ball_of(instance: u32, vertex: u32) -> Ball {
    var out: Ball;
    out.cloud = cloud_of(instance);
    let index = (instance - out.cloud.first_instance) * PER_INSTANCE + vertex / 4u;
    if index < out.cloud.count {
        out.particle = particle_at(out.cloud, index);
    }
    if out.particle.is_alive {
        out.center = (view.view_from_world * vec4(out.particle.position, 1.0)).xyz;
        out.distance = -out.center.z - near_plane();
        out.radius = 0.5 * width_of(out.cloud, out.particle);
        out.offset = vec2<f32>(vec2(vertex & 1u, (vertex >> 1u) & 1u)) * 2.0 - 1.0;
    }
    return out;
}

// A ball that the near plane cuts is drawn on that plane.
fn corner_of(ball: Ball, radius: f32, depth: f32) -> vec4<f32> {
    let place = vec3(ball.center.xy + ball.offset * radius, min(ball.center.z, -near_plane()));
    let clip = view.clip_from_view * vec4(place, 1.0);
    return vec4(clip.xy, depth * clip.w, clip.w);
}
