use std::fmt;

use cl3::memory as cl;

/// What a pixel of an [`Image`](super::Image) holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageFormat {
    /// Which channels, in the order that they are stored.
    pub order: ChannelOrder,
    /// How each is stored.
    pub channel: ChannelType,
}

/// Defines an enum of OpenCL constants, each with a count of something.
macro_rules! constants {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:ident, $count:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", stringify!($code), "`")] $variant,)*
        }

        impl $name {
            fn from_code(code: u32) -> Option<Self> {
                match code {
                    $(cl::$code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn code_and_count(self) -> (u32, usize) {
                match self {
                    $(Self::$variant => (cl::$code, $count),)*
                }
            }
        }
    };
}

constants! {
    /// The channels of a pixel.
    ChannelOrder {
        R = CL_R, 1;
        A = CL_A, 1;
        Intensity = CL_INTENSITY, 1;
        Luminance = CL_LUMINANCE, 1;
        Rg = CL_RG, 2;
        Ra = CL_RA, 2;
        Rgba = CL_RGBA, 4;
        Bgra = CL_BGRA, 4;
        Argb = CL_ARGB, 4;
    }
}

constants! {
    /// How a channel is stored. A kernel sees the normalized types as floats.
    ChannelType {
        Unorm8 = CL_UNORM_INT8, 1;
        Unorm16 = CL_UNORM_INT16, 2;
        Snorm8 = CL_SNORM_INT8, 1;
        Snorm16 = CL_SNORM_INT16, 2;
        U8 = CL_UNSIGNED_INT8, 1;
        U16 = CL_UNSIGNED_INT16, 2;
        U32 = CL_UNSIGNED_INT32, 4;
        I8 = CL_SIGNED_INT8, 1;
        I16 = CL_SIGNED_INT16, 2;
        I32 = CL_SIGNED_INT32, 4;
        F16 = CL_HALF_FLOAT, 2;
        F32 = CL_FLOAT, 4;
    }
}

impl ImageFormat {
    /// Four bytes that a kernel sees as floats from 0 to 1. Every device with images has it.
    pub const RGBA8: Self = Self::new(ChannelOrder::Rgba, ChannelType::Unorm8);
    /// Four half floats. Every device with images has it.
    pub const RGBA16F: Self = Self::new(ChannelOrder::Rgba, ChannelType::F16);
    /// Four floats. Every device with images has it.
    pub const RGBA32F: Self = Self::new(ChannelOrder::Rgba, ChannelType::F32);

    /// From its two parts.
    pub const fn new(order: ChannelOrder, channel: ChannelType) -> Self {
        Self { order, channel }
    }

    /// The size of a pixel in bytes.
    pub fn pixel_size(self) -> usize {
        self.order.code_and_count().1 * self.channel.code_and_count().1
    }

    pub(super) fn from_raw(raw: &cl::cl_image_format) -> Option<Self> {
        let order = ChannelOrder::from_code(raw.image_channel_order)?;
        Some(Self::new(order, ChannelType::from_code(raw.image_channel_data_type)?))
    }

    pub(super) fn raw(self) -> cl::cl_image_format {
        cl::cl_image_format {
            image_channel_order: self.order.code_and_count().0,
            image_channel_data_type: self.channel.code_and_count().0,
        }
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.order, self.channel)
    }
}
