// Adds the light buffer and the listed quads to the view.

import super::footprint::{MAX_LIGHT, footprint_of, profile};
import package::particles::records::view;
import super::light::{CELL, UNITS, columns_of, square_index};
@if(WIDE_ATOMICS) import super::light::{CHANNEL_BITS, overflow_index, unpack_channels};

struct QuadList {
    draw_args: vec4<u32>,
    particles: array<u32>,
}

@group(1) @binding(0) var<storage> quads: QuadList;
@group(1) @binding(2) var<storage> lit_cells: array<vec2<u32>>;

@if(WIDE_ATOMICS) @group(1) @binding(1) var<storage> light: array<u64>;

@if(WIDE_ATOMICS)
fn light_at(pixel: u32, has_overflows: bool) -> vec3<f32> {
    let low = vec3<f32>(unpack_channels(light[pixel])) / UNITS;
    if !has_overflows {
        return low;
    }
    let overflows = vec3<f32>(unpack_channels(light[overflow_index(pixel)]));
    return min(low + overflows * (vec3<f32>(vec3(1u) << CHANNEL_BITS) / UNITS), vec3(MAX_LIGHT));
}
@if(!WIDE_ATOMICS) @group(1) @binding(1) var<storage> light: array<u32>;

@if(!WIDE_ATOMICS)
fn light_at(pixel: u32, has_overflows: bool) -> vec3<f32> {
    let units = vec3(light[3u * pixel], light[3u * pixel + 1u], light[3u * pixel + 2u]);
    return min(vec3<f32>(units) / UNITS, vec3(MAX_LIGHT));
}

// One of the six corners of two triangles that cover a rectangle of pixels.
fn corner_of(vertex: u32, low: vec2<f32>, high: vec2<f32>, depth: f32) -> vec4<f32> {
    let is_high = ((vec2(0x32u, 0x2cu) >> vec2(vertex % 6u)) & vec2(1u)) == vec2(1u);
    let corner = min(select(low, high, is_high) / view.main_pass_viewport.zw, vec2(1.0));
    return vec4(corner * vec2(2.0, -2.0) + vec2(-1.0, 1.0), depth, 1.0);
}

struct LightVertex {
    @builtin(position) position: vec4<f32>,
    @location(0) @interpolate(flat) has_overflows: u32,
}

@vertex
fn light_vertex(@builtin(vertex_index) vertex: u32) -> LightVertex {
    let cell = vertex / 6u;
    let low = vec2<f32>(vec2(cell % columns_of(CELL), cell / columns_of(CELL)) * CELL);
    return LightVertex(corner_of(vertex, low, low + f32(lit_cells[cell].x * CELL), 0.0), lit_cells[cell].y);
}

@fragment
fn light_fragment(in: LightVertex) -> @location(0) vec4<f32> {
    let pixel = square_index(vec2<u32>(in.position.xy - view.main_pass_viewport.xy), 1u);
    return vec4(light_at(pixel, in.has_overflows != 0u), 0.0);
}

struct QuadVertex {
    @builtin(position) position: vec4<f32>,
    @location(0) @interpolate(flat) light: vec3<f32>,
    @location(1) @interpolate(flat) center_and_falloff: vec4<f32>,
}

@vertex
fn quad_vertex(@builtin(vertex_index) vertex: u32) -> QuadVertex {
    let footprint = footprint_of(quads.particles[vertex / 6u]);
    return QuadVertex(
        corner_of(vertex, footprint.low, footprint.high, footprint.depth),
        footprint.light,
        vec4(footprint.center + view.main_pass_viewport.xy, footprint.falloff),
    );
}

@fragment
fn quad_fragment(in: QuadVertex) -> @location(0) vec4<f32> {
    return vec4(in.light * profile(in.center_and_falloff, in.position.xy), 0.0);
}
