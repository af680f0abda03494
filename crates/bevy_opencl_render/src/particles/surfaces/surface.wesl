// Shades quads, meshes and bands. Colours leave premultiplied.

import super::geometry::{band_corner, is_orthographic, quad_corner, solid_corner};
import package::particles::records::{cloud_of, glow_at, styles, view};
import bevy_render::color_operations::{linear_rgb_to_oklab, linear_to_srgb};

@if(TEXTURED) @group(constants::MATERIAL_BIND_GROUP) @binding(0) var image: texture_2d<f32>;
@if(TEXTURED) @group(constants::MATERIAL_BIND_GROUP) @binding(1) var image_sampler: sampler;
@if(SOFT && MANY_SAMPLES) @group(constants::MATERIAL_BIND_GROUP) @binding(2) var scene_depth: texture_depth_multisampled_2d;
@elif(SOFT) @group(constants::MATERIAL_BIND_GROUP) @binding(2) var scene_depth: texture_depth_2d;

struct Vertex {
    @builtin(vertex_index) index: u32,
    @builtin(instance_index) instance: u32,
    @if(AS_MESH) @location(0) position: vec3<f32>,
    @if(MESH_NORMALS) @location(1) normal: vec3<f32>,
    @if(MESH_UVS) @location(2) uv: vec2<f32>,
    @if(MESH_COLORS) @location(3) color: vec4<f32>,
}

struct Fragment {
    @builtin(position) position: vec4<f32>,
    @if(AS_QUAD) @location(0) @interpolate(flat) color: vec4<f32>,
    @else @location(0) color: vec4<f32>,
    @if(TEXTURED) @location(1) uv: vec2<f32>,
    @if(USES_OFFSET) @location(2) offset: vec2<f32>,
    @if(IS_SOLID) @location(3) @interpolate(flat) limit: f32,
    @if(SOFT) @location(4) softness: f32,
    @if(LIT) @location(5) world_position: vec3<f32>,
    @if(LIT) @location(6) right: vec3<f32>,
    @if(LIT) @location(7) top: vec3<f32>,
    @if(LIT) @location(8) front: vec3<f32>,
    // Roughness, metallic, glow and radius.
    @if(LIT) @location(9) surface: vec4<f32>,
}

@vertex
fn vertex(in: Vertex) -> Fragment {
    let cloud = cloud_of(in.instance);
    let nth = in.instance - cloud.first_instance;
    @if(MESH_UVS) var corner = solid_corner(cloud, nth, in.position, in.uv);
    @elif(AS_MESH) var corner = solid_corner(cloud, nth, in.position, vec2(0.5));
    @elif(AS_BAND) var corner = band_corner(cloud, nth, in.index);
    @else var corner = quad_corner(cloud, nth, in.index);

    var out: Fragment;
    out.position = view.clip_from_world * vec4(corner.position, 1.0);
    // The sun's near plane is fitted to the camera, and casters can be in front of it.
    @if(SHADOW_MAP) out.position.z = select(out.position.z, min(out.position.z, 1.0), is_orthographic());
    @if(MESH_COLORS) corner.color *= in.color;
    @if(IS_PREMULTIPLIED) out.color = corner.color * corner.coverage;
    @else out.color = vec4(corner.color.rgb, corner.color.a * corner.coverage);
    @if(TEXTURED) out.uv = corner.uv;
    @if(USES_OFFSET) out.offset = corner.offset;
    @if(IS_SOLID) out.limit = styles[cloud.style].limit;
    @if(SOFT) out.softness = styles[cloud.style].surface.w;
    @if(LIT) {
        out.world_position = corner.position;
        out.right = corner.axes[0];
        out.top = corner.axes[1];
        @if(MESH_NORMALS) out.front = normalize(corner.axes * (in.normal / max(corner.proportions, vec3(1e-6))));
        @else out.front = corner.axes[2];
        out.surface = vec4(styles[cloud.style].surface.xyz, corner.radius);
    }
    return out;
}

fn distance_at(depth: f32) -> f32 {
    let place = view.view_from_clip * vec4(0.0, 0.0, max(depth, 1e-12), 1.0);
    return -place.z / place.w;
}

struct Sample {
    color: vec4<f32>,
    // What is left of it by its shape and its softness.
    share: f32,
    offset: vec2<f32>,
}

fn sample_at(in: Fragment) -> Sample {
    var color = in.color;
    var share = 1.0;
    var offset = vec2(0.0);
    @if(TEXTURED) color *= textureSample(image, image_sampler, in.uv);
    @if(USES_OFFSET) offset = in.offset;
    @if(AS_BAND) {
        share = step(0.9999, offset.y);
        offset.y = 0.0;
    }
    @if(ROUND && !TEXTURED) {
        @if(IS_SOLID) share *= step(dot(offset, offset), 1.0);
        @else share *= glow_at(offset);
    }
    @if(SOFT) {
        let behind = distance_at(textureLoad(scene_depth, vec2<u32>(in.position.xy), 0));
        share *= saturate((behind - distance_at(in.position.z)) / in.softness);
    }
    return Sample(color, share, offset);
}

fn finished(in: Fragment, sample: Sample) -> vec4<f32> {
    var color = sample.color;
    let share = sample.share;
    @if(SRGB_OUTPUT) color = vec4(linear_to_srgb(color.rgb), color.a);
    @elif(OKLAB_OUTPUT) color = vec4(linear_rgb_to_oklab(color.rgb), color.a);

    @if(IS_SOLID) {
        @if(!WHOLE) if share == 0.0 || color.a < in.limit {
            discard;
        }
        return vec4(color.rgb, 1.0);
    }
    @elif(IS_PREMULTIPLIED) {
        return vec4(color.rgb, min(color.a, 1.0)) * share;
    }
    @else {
        // Blending costs more than shading.
        if !(color.a * share > 0.0) {
            discard;
        }
        @if(IS_ADD) return vec4(color.rgb * (color.a * share), 0.0);
        @else return vec4(color.rgb, 1.0) * (min(color.a, 1.0) * share);
    }
}

@if(SHADOW_MAP)
@fragment
fn fragment(in: Fragment) {
    _ = finished(in, sample_at(in));
}
@else
@fragment
fn fragment(in: Fragment) -> @location(0) vec4<f32> {
    return finished(in, sample_at(in));
}
