//! Takes the column's width and depth in particles, the spacing, and a number of frames of 1/60 s.
//! For each frame it prints the seconds that it took, and the mean distance from the back wall.

use std::time::Instant;

use salva3d::{
    LiquidWorld,
    math::Vector,
    object::{Boundary, Fluid, interaction_groups::InteractionGroups},
    solver::{DFSPHSolver, XSPHViscosity},
};

/// Longer steps are not stable in this scene.
const STEPS_IN_FRAME: u32 = 4;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Result<Vec<f32>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let [width, depth, spacing, frames] = numbers?[..] else {
        return Err("give the width, the depth, the spacing and the frames".into());
    };
    let (width, depth) = (width as i32, depth as i32);
    let places = |low: [i32; 3], end: [i32; 3], keep: &dyn Fn([i32; 3]) -> bool| {
        let rows = (low[1]..end[1]).flat_map(|y| (low[2]..end[2]).map(move |z| (y, z)));
        let cells = rows.flat_map(|(y, z)| (low[0]..end[0]).map(move |x| [x, y, z]));
        let place = |cell: [i32; 3]| Vector::from(cell.map(|at| (at as f32 + 0.5) * spacing));
        Vec::from_iter(cells.filter(|cell| keep(*cell)).map(place))
    };
    let is_wall = |[x, y, z]: [i32; 3]| x < 0 || y < 0 || z < 0 || x == 2 * width || z == width;
    let tank = places([-1; 3], [2 * width + 1, 3 * depth / 2, width + 1], &is_wall);
    let column = places([0; 3], [width, depth, width], &|_| true);

    let solver: DFSPHSolver = DFSPHSolver::new();
    let mut world = LiquidWorld::new(solver, spacing / 2.0, 2.0, 1.0);
    let mut water = Fluid::new(column, spacing / 2.0, 998.0, InteractionGroups::default());
    // Its default is 0.8 of this, which would make the column shrink.
    water.volumes.fill(spacing.powi(3));
    water.nonpressure_forces.push(Box::new(XSPHViscosity::new(0.01, 0.0)));
    let water = world.add_fluid(water);
    world.add_boundary(Boundary::new(tank, InteractionGroups::default()));
    for _ in 0..frames as u32 {
        let start = Instant::now();
        for _ in 0..STEPS_IN_FRAME {
            world.step(1.0 / 60.0 / STEPS_IN_FRAME as f32, &Vector::new(0.0, -9.81, 0.0));
        }
        let (seconds, places) = (start.elapsed().as_secs_f64(), &world.fluids()[water].positions);
        let reach = places.iter().map(|at| f64::from(at.x)).sum::<f64>() / places.len() as f64;
        println!("{seconds} {reach}");
    }
    Ok(())
}
