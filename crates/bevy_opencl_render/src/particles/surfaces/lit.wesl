// The fragments of lit particles. It is a file of its own, because an app may have no PBR renderer.

import super::geometry::toward_camera;
import super::lighting::pbr_input_at;
import super::surface::{Fragment, finished, sample_at};
import bevy_pbr::render::pbr_functions;

fn lit(in: Fragment, color: vec3<f32>, offset: vec2<f32>) -> vec3<f32> {
    var position = in.world_position;
    @if(MESH_NORMALS) var normal = normalize(in.front);
    @elif(AS_MESH) var normal = normalize(cross(dpdy(position), dpdx(position)));
    @else var normal = normalize(select(in.front, -in.front, dot(in.front, toward_camera(position)) < 0.0));
    @if(ROUND) {
        // On the ball's own surface, it is clear of the shadow that its disc casts.
        let height = sqrt(max(1.0 - dot(offset, offset), 1e-4));
        position += normal * (height * in.surface.w);
        normal = normalize(in.right * offset.x + in.top * offset.y + normal * height);
    }
    let pbr = pbr_input_at(in.position, position, normal, color, in.surface.xyz);
    return pbr_functions::main_pass_post_lighting_processing(pbr, pbr_functions::apply_pbr_lighting(pbr)).rgb;
}

@fragment
fn fragment(in: Fragment) -> @location(0) vec4<f32> {
    var sample = sample_at(in);
    sample.color = vec4(lit(in, sample.color.rgb, sample.offset), sample.color.a);
    return finished(in, sample);
}
