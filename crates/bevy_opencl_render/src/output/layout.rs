//! Arranging buffers in a hand-off frame as the renderer's object has its bytes.

use bevy_opencl_ecs::{
    ClBuffer, ClBuildOptions, ClCommand,
    runtime::{Access, Args, Error, NdRange, Planner, UntypedBuffer},
};

use super::apply::Target;

static SPREAD: &str = include_str!("spread.cl");

pub(super) struct Layout {
    pub target: Target,
    /// In bytes.
    pub size: usize,
    /// Later ones overwrite earlier ones.
    pub parts: Vec<Rows>,
}

/// A source cut into `count` equal rows, of which the first `width` bytes are wanted.
#[derive(Clone)]
pub(super) struct Rows {
    pub source: UntypedBuffer,
    pub count: usize,
    pub width: usize,
    /// Where the first goes, and how far apart they go, in bytes.
    pub offset: usize,
    pub stride: usize,
}

impl Layout {
    pub fn command(&self, frame: &ClBuffer<u32>) -> ClCommand {
        let sources = self.parts.iter().map(|rows| (rows.source.clone(), Access::Read));
        let uses = sources.chain([(frame.untyped().clone(), Access::Write)]).collect();
        let (parts, frame) = (self.parts.clone(), frame.clone());
        ClCommand::planned("hand_off", uses, move |planner| {
            parts.iter().map(|rows| rows.command(planner, &frame)).collect()
        })
    }
}

impl Rows {
    /// All of `source`, at the start.
    pub fn whole(source: &UntypedBuffer) -> Self {
        let size = source.byte_len();
        Self { source: source.clone(), count: 1, width: size, offset: 0, stride: size }
    }

    fn command(&self, planner: &mut Planner, frame: &ClBuffer<u32>) -> Result<ClCommand, Error> {
        let Self { source, count, width, offset, stride } = self;
        let (size, source_stride) = (source.byte_len(), source.byte_len() / count);
        if (*offset, *stride, source_stride) == (0, *width, *width) {
            return ClCommand::copy_bytes(source, frame);
        }
        if source.image_shape().is_some() {
            let pixels = planner.scratch::<u32>(size.div_ceil(4));
            let spread = self.launch(planner, pixels.untyped(), source_stride, frame)?;
            return Ok(ClCommand::copy_bytes(source, &pixels)?.then(spread));
        }
        self.launch(planner, source, source_stride, frame)
    }

    fn launch(
        &self,
        planner: &mut Planner,
        source: &UntypedBuffer,
        source_stride: usize,
        frame: &ClBuffer<u32>,
    ) -> Result<ClCommand, Error> {
        let has_words = (self.width | self.offset | self.stride | source_stride).is_multiple_of(4);
        let (unit, name) = if has_words { (4, "uint") } else { (1, "uchar") };
        let count = self.count * self.width / unit;
        Error::require(
            u32::try_from(count).is_ok(),
            format_args!("{source:?} is too large to hand off"),
        )?;
        let kernel = planner
            .program(SPREAD, ClBuildOptions::new().define("UNIT", name))?
            .kernel("spread_rows")?;
        let args = Args::new()
            .with("source", source)
            .with("source_stride", (source_stride / unit) as u64)
            .with("target", frame)
            .with("first", (self.offset / unit) as u64)
            .with("target_stride", (self.stride / unit) as u64)
            .with("width", (self.width / unit) as u32)
            .with("count", count as u32);
        let group = kernel.max_group_size().min(256);
        Ok(ClCommand::launch(kernel, NdRange::groups(count.div_ceil(group), group), args))
    }
}
