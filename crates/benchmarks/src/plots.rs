//! The plots of `docs/validation.md`.

use std::path::Path;

use bevy::prelude::{App, Result, Vec3};
use harness::experiments::{DAM_BREAK, dam_break, published_run_out, run_out};
use plotters::prelude::*;

const OURS: RGBColor = RGBColor(20, 110, 200);
const ASPECTS: [f32; 7] = [0.4, 0.8, 1.2, 1.7, 2.4, 3.2, 4.0];

/// Each curve is its name and its points.
fn plot(
    path: &Path,
    axes: [&str; 2],
    line: (&str, &[[f32; 2]]),
    dots: (&str, &[[f32; 2]]),
) -> Result {
    let area = SVGBackend::new(path, (640, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let [right, top] =
        [0, 1].map(|axis| line.1.iter().chain(dots.1).map(|at| at[axis]).fold(0.0, f32::max));
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..1.03 * right, 0.8..1.03 * top)?;
    let font = ("sans-serif", 16);
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(font)
        .x_desc(axes[0])
        .y_desc(axes[1])
        .draw()?;
    let [line_color, dot_color] =
        [line.0, dots.0].map(|name| if name == "bevy_opencl" { OURS } else { BLACK });
    let (stroke, fill) = (line_color.stroke_width(2), dot_color.filled());
    (chart.draw_series(LineSeries::new(line.1.iter().map(|&[x, y]| (x, y)), stroke))?)
        .label(line.0)
        .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
    (chart.draw_series(dots.1.iter().map(|&[x, y]| Circle::new((x, y), 4, fill)))?)
        .label(dots.0)
        .legend(move |(x, y)| Circle::new((x + 10, y), 4, fill));
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(font)
        .background_style(WHITE)
        .draw()?;
    println!("Saved {}", path.display());
    Ok(area.present()?)
}

pub fn write_all(folder: &Path, start: impl Fn() -> Result<App>) -> Result {
    if !folder.is_dir() {
        return Err(format!("there is no folder {}", folder.display()).into());
    }
    let ours = dam_break(&mut start()?, 0.5, 32, Vec3::ZERO);
    let (axes, published) =
        (["time * sqrt(2 g / a)", "front / a"], ("Martin and Moyce", &DAM_BREAK[..]));
    plot(&folder.join("dam_break.svg"), axes, ("bevy_opencl", &ours), published)?;

    let ours = ASPECTS.map(|aspect| Ok([aspect, run_out(&mut start()?, aspect, 20.0)]));
    let ours = ours.into_iter().collect::<Result<Vec<_>>>()?;
    let fit =
        Vec::from_iter((0..=80).map(|at| at as f32 / 20.0).map(|at| [at, published_run_out(at)]));
    let axes = ["height / r", "final radius / r"];
    plot(&folder.join("run_out.svg"), axes, ("Lube and others", &fit), ("bevy_opencl", &ours))
}
