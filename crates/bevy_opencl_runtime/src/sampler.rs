use cl3::memory as cl;

use crate::{
    Context, Error, Result,
    driver::{Owned, failed},
};

/// How a kernel reads an image: the argument for a `sampler_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampler {
    /// Coordinates run from 0 to 1, and not in pixels.
    pub normalized: bool,
    /// What lies outside the image.
    pub addressing: Addressing,
    /// Blends the nearest pixels, for `read_imagef` with float coordinates.
    pub linear: bool,
}

/// What a [`Sampler`] gives outside an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Addressing {
    /// The nearest pixel.
    #[default]
    ClampToEdge,
    /// Zeros, and an alpha of one if the format has none.
    Border,
    /// The image again. It needs normalized coordinates.
    Repeat,
    /// The image again, flipped each time. It needs normalized coordinates.
    MirroredRepeat,
    /// Anything. The kernel must stay inside.
    Unchecked,
}

impl Sampler {
    pub(crate) fn create(self, context: &Context) -> Result<Owned> {
        let Self { normalized, addressing, linear } = self;
        Error::require(
            normalized || !matches!(addressing, Addressing::Repeat | Addressing::MirroredRepeat),
            format_args!("a sampler with {addressing:?} addressing must be `normalized`"),
        )?;
        let addressing = match addressing {
            Addressing::ClampToEdge => cl::CL_ADDRESS_CLAMP_TO_EDGE,
            Addressing::Border => cl::CL_ADDRESS_CLAMP,
            Addressing::Repeat => cl::CL_ADDRESS_REPEAT,
            Addressing::MirroredRepeat => cl::CL_ADDRESS_MIRRORED_REPEAT,
            Addressing::Unchecked => cl::CL_ADDRESS_NONE,
        };
        let filter = if linear { cl::CL_FILTER_LINEAR } else { cl::CL_FILTER_NEAREST };
        let raw =
            cl3::sampler::create_sampler(context.raw(), normalized.into(), addressing, filter)
                .map_err(failed("clCreateSampler"))?;
        // SAFETY: The sampler was just created.
        Ok(unsafe { Owned::new(raw, cl3::sampler::release_sampler) })
    }
}
