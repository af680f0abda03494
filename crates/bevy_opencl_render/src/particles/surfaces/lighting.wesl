// Describes a point of a particle to Bevy's PBR functions.

import super::geometry::{is_orthographic, toward_camera};
import bevy_pbr::render::{mesh_types::MESH_FLAGS_SHADOW_RECEIVER_BIT, pbr_types};

// `surface` is the roughness, metallic and glow.
fn pbr_input_at(frag_coord: vec4<f32>, position: vec3<f32>, normal: vec3<f32>, color: vec3<f32>, surface: vec3<f32>) -> pbr_types::PbrInput {
    var pbr = pbr_types::pbr_input_new();
    pbr.material.base_color = vec4(color, 1.0);
    pbr.material.perceptual_roughness = surface.x;
    pbr.material.metallic = surface.y;
    pbr.material.emissive = vec4(color * surface.z, 0.0);
    pbr.material.flags |= pbr_types::STANDARD_MATERIAL_FLAGS_FOG_ENABLED_BIT;
    pbr.frag_coord = frag_coord;
    pbr.world_position = vec4(position, 1.0);
    pbr.world_normal = normal;
    pbr.N = normal;
    pbr.V = normalize(toward_camera(position));
    pbr.is_orthographic = is_orthographic();
    pbr.flags = MESH_FLAGS_SHADOW_RECEIVER_BIT;
    return pbr;
}
