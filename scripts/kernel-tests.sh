# shellcheck shell=bash disable=SC2034
# Sourced by other scripts: filters for small tests that between them launch every built-in kernel.

plain_kernel_tests=(
    every_kernel_runs a_small_grid nbody::one_step_of_an_odd nbody::bodies_are_drawn
    nbody::bad_bodies outputs::texels headers::matrices pixels::values_pick
    drawing_modes::clouds_sort
)
# Their kernels use the force fields and colliders.
world_kernel_tests=(
    emission::a_moving_emitter emission::local_particles emission::a_swirl emitters::stats_count
    forces::a_kernel_that_feels forces::a_field_fades collisions::a_fast_thin_bat
    collisions::a_changed_mesh snippets::wild_values emitters::a_survivor
    emission::a_planar_effect pixels::an_emitter matter::every_matter_kernel
    body_sets::every_body_kernel cloth_states::every_cloth_kernel cloth_pixels::a_rope_is_drawn
    avian::every_guest_kernel afloat::every_coupling_kernel
)
