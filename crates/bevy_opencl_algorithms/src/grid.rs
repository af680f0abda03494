//! Finding the points near a place.

use std::sync::LazyLock;

use bevy_opencl_runtime::{
    Access, Args, Buffer, BufferSlice, BuildOptions, Command, Error, NdRange, Planner, Result,
};
use bytemuck::Pod;

use crate::{Combine, form::*, inclusive_scan, sort_pairs};

static SOURCE: LazyLock<String> =
    LazyLock::new(|| crate::with_headers(include_str!("kernels/grid.clh")));
/// It matches `cells.clh`.
const BLOCK_KEYS: usize = 1024;
const FEWEST_BLOCKS: usize = 32;
/// It keeps the table of keys within [`MAX_ELEMENTS`].
const MAX_POINTS: usize = 400_000_000;

/// Points sorted into an unbounded grid, in which your kernels find every point within a radius of
/// any place, through `<bevy_opencl/neighbors.clh>`. Clones share the buffers.
#[derive(Clone, Debug)]
pub struct NeighborGrid {
    cells: GridCells,
    sorted: Buffer<[f32; 4]>,
    radius: f32,
}

impl NeighborGrid {
    /// For up to `capacity` points. It takes 32 bytes for each.
    pub fn new(radius: f32, capacity: usize) -> Result<Self> {
        let message = format_args!("a grid's radius must be from 1e-15 to 1e15, but is {radius}");
        Error::require((1e-15..=1e15).contains(&radius), message)?;
        Ok(Self { cells: GridCells::new(capacity)?, sorted: Buffer::zeroed(capacity), radius })
    }

    /// Replaces the grid's points. Each element starts with three floats, its position; one that
    /// is not finite is nobody's neighbour.
    pub fn build<T: Pod>(&self, points: impl Into<BufferSlice<T>>) -> Result<Command> {
        let (points, stride) = (points.into(), words_in::<T>()?);
        let name = std::any::type_name::<T>();
        Error::require(stride >= 3, format_args!("`{name}` is too small to hold a position"))?;
        let Self { cells, sorted, radius } = self.clone();
        let (count, key_count) = (points.len(), GridCells::key_count(sorted.len()));
        let sort = cells.sort(count, key_count)?;
        let mut uses = cells.uses();
        uses.push((points.buffer().clone(), Access::Read));
        uses.push((sorted.untyped().clone(), Access::Write));
        Ok(Command::planned("neighbor_grid", uses, move |planner| {
            let args = Args::new()
                .with("points", points.buffer())
                .with("first_word", (points.first() * stride) as u64)
                .with("stride", stride as u32)
                .with("order", &cells.order);
            let keys = (args.clone().with("keys", &cells.keys))
                .with("radius", radius)
                .with("key_count", key_count);
            let gather = launch(planner, "gather_points", count, args.with("sorted", &sorted))?;
            Ok(vec![launch(planner, "key_points", count, keys)?, sort, gather])
        }))
    }

    /// Sets the arguments for `NEIGHBOR_GRID_PARAMETERS`. They hold for every later build.
    pub fn add_to(&self, args: &mut Args) {
        args.set("grid_points", &self.sorted);
        args.set("grid_starts", &self.cells.starts);
        args.set("grid_key_count", GridCells::key_count(self.sorted.len()));
        args.set("grid_radius", self.radius);
    }
}

/// The table under a [`NeighborGrid`], for a simulation that has its own kind of position. Its
/// kernels use `<bevy_opencl/cells.clh>`.
#[derive(Clone, Debug)]
pub struct GridCells {
    /// Write each point's `cell_key` here, or the key count to leave it out.
    pub keys: Buffer<u32>,
    /// Write each point's index here. It is sorted with the keys.
    pub order: Buffer<u32>,
    /// Where each key's points start, and after those, how many were not left out.
    pub starts: Buffer<u32>,
}

impl GridCells {
    /// For up to `capacity` points.
    pub fn new(capacity: usize) -> Result<Self> {
        let message = format_args!("{capacity} points are over a grid's limit of {MAX_POINTS}");
        Error::require(capacity <= MAX_POINTS, message)?;
        let starts = Buffer::zeroed(Self::key_count(capacity) as usize + 1);
        Ok(Self { keys: Buffer::zeroed(capacity), order: Buffer::zeroed(capacity), starts })
    }

    /// The number of keys that suits this many points.
    pub fn key_count(points: usize) -> u32 {
        let blocks = (2 * points.min(MAX_POINTS)).div_ceil(BLOCK_KEYS);
        (blocks.max(FEWEST_BLOCKS) * BLOCK_KEYS) as u32
    }

    /// Sorts the first `count` keys, stably, and fills in the starts. They were made with a
    /// [`key_count`](Self::key_count) for at most the capacity.
    pub fn sort(&self, count: usize, key_count: u32) -> Result<Command> {
        let room = self.keys.len();
        Error::require(count <= room, format_args!("{count} points do not fit a grid for {room}"))?;
        let starts = self.starts.slice(..=key_count as usize)?;
        let sort = sort_pairs(self.keys.slice(..count)?, self.order.slice(..count)?)?;
        let spread = inclusive_scan(starts.clone(), Combine::Max, starts.clone())?;
        let args = Args::new()
            .with("keys", &self.keys)
            .with("key_count", key_count)
            .with("starts", &self.starts);
        Ok(Command::planned("sort_cells", self.uses(), move |planner| {
            Ok(vec![
                sort,
                Command::clear(starts),
                launch(planner, "mark_ends", count, args)?,
                spread,
            ])
        }))
    }

    fn uses(&self) -> Vec<crate::scan::Use> {
        let buffers = [&self.keys, &self.order, &self.starts];
        buffers.map(|buffer| (buffer.untyped().clone(), Access::Write)).into()
    }
}

fn launch(planner: &mut Planner, name: &str, count: usize, args: Args) -> Result<Command> {
    let kernel = planner.program(&SOURCE, BuildOptions::new())?.kernel(name)?;
    let group = kernel.max_group_size().min(PORTABLE_GROUP);
    let range = NdRange::groups(count.div_ceil(group), group);
    Ok(Command::launch(kernel, range, args.with("count", count as u32)))
}
