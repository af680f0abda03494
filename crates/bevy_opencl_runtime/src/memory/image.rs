use std::{marker::PhantomData, ptr};

use bytemuck::Pod;
use cl3::memory as cl;

use super::{Area, Extent, ImageFormat, Region, UntypedBuffer, residence::Origin};
use crate::{
    Context, Device, Error, Result,
    data_type::HostType,
    driver::{Owned, failed},
};

/// An OpenCL image, whose pixels are `T` on the host. It is shared, allocated, moved and freed as a
/// [`Buffer`](super::Buffer) is.
#[derive(Clone, Debug)]
pub struct Image<T> {
    untyped: UntypedBuffer,
    layout: ImageLayout,
    pixel: PhantomData<fn() -> T>,
}

/// The dimensions of an [`Image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageShape {
    /// Width.
    D1(usize),
    /// Width and layers.
    D1Array(usize, usize),
    /// Width and height.
    D2(usize, usize),
    /// Width, height and layers.
    D2Array(usize, usize, usize),
    /// Width, height and depth.
    D3(usize, usize, usize),
}

/// An [`ImageShape`] without its sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "they are the shapes'")]
pub enum ImageKind {
    D1,
    D1Array,
    D2,
    D2Array,
    D3,
}

impl ImageShape {
    /// Its kind.
    pub fn kind(self) -> ImageKind {
        match self {
            Self::D1(..) => ImageKind::D1,
            Self::D1Array(..) => ImageKind::D1Array,
            Self::D2(..) => ImageKind::D2,
            Self::D2Array(..) => ImageKind::D2Array,
            Self::D3(..) => ImageKind::D3,
        }
    }

    /// Its sizes in order, padded with ones.
    pub fn size(self) -> [usize; 3] {
        match self {
            Self::D1(x) => [x, 1, 1],
            Self::D1Array(x, y) | Self::D2(x, y) => [x, y, 1],
            Self::D2Array(x, y, z) | Self::D3(x, y, z) => [x, y, z],
        }
    }
}

impl ImageKind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::D1, Self::D1Array, Self::D2, Self::D2Array, Self::D3];

    /// Its type in OpenCL C, such as `image2d_t`.
    pub fn type_name(self) -> &'static str {
        self.name_and_code().0
    }

    fn name_and_code(self) -> (&'static str, u32) {
        match self {
            Self::D1 => ("image1d_t", cl::CL_MEM_OBJECT_IMAGE1D),
            Self::D1Array => ("image1d_array_t", cl::CL_MEM_OBJECT_IMAGE1D_ARRAY),
            Self::D2 => ("image2d_t", cl::CL_MEM_OBJECT_IMAGE2D),
            Self::D2Array => ("image2d_array_t", cl::CL_MEM_OBJECT_IMAGE2D_ARRAY),
            Self::D3 => ("image3d_t", cl::CL_MEM_OBJECT_IMAGE3D),
        }
    }
}

impl<T: Pod> Image<T> {
    /// Zeroed pixels. [`Context::image`] also checks that the device can have it.
    pub fn zeroed(shape: ImageShape, format: ImageFormat) -> Result<Self> {
        Self::new(ImageLayout { shape, format }, Origin::Zeros)
    }

    /// An image that starts as `pixels`, row by row and then layer by layer.
    pub fn from_vec(shape: ImageShape, format: ImageFormat, pixels: Vec<T>) -> Result<Self>
    where
        T: Send + Sync,
    {
        let given = pixels.len();
        let image = Self::new(ImageLayout { shape, format }, Origin::Data(Box::new(pixels)))?;
        let len = image.untyped.len();
        Error::require(len == given, format_args!("{shape:?} has {len} pixels, not {given}"))?;
        Ok(image)
    }

    fn new(layout: ImageLayout, origin: Origin) -> Result<Self> {
        let (ImageLayout { shape, format }, pixel) = (layout, HostType::of::<T>());
        let (needed, given) = (format.pixel_size(), pixel.size);
        Error::require(
            needed == given,
            format_args!("a pixel of {format} has {needed} bytes, and `{pixel}` has {given}"),
        )?;
        let len = shape.size().into_iter().fold(1, usize::saturating_mul);
        Error::require(len > 0, format_args!("an image needs pixels, and {shape:?} has none"))?;
        let untyped = UntypedBuffer::new::<T>(len, Some(layout), origin);
        Ok(Self { untyped, layout, pixel: PhantomData })
    }

    pub(crate) fn reserved_on(self, context: &Context) -> Result<Self> {
        self.untyped.reserve(context).map(|()| self)
    }
}

impl<T> Image<T> {
    /// Its dimensions.
    pub fn shape(&self) -> ImageShape {
        self.layout.shape
    }

    /// Its pixel format.
    pub fn format(&self) -> ImageFormat {
        self.layout.format
    }

    /// The same image, without its pixel type.
    pub fn untyped(&self) -> &UntypedBuffer {
        &self.untyped
    }

    /// The box of `size` pixels from `corner`, both along the axes of [`ImageShape::size`].
    pub fn area(&self, corner: [usize; 3], size: [usize; 3]) -> Result<Area<T>> {
        let (shape, limits) = (self.shape(), self.shape().size());
        Error::require(
            (0..3).all(|axis| corner[axis].saturating_add(size[axis]) <= limits[axis]),
            format_args!("{size:?} pixels from {corner:?} are not within {shape:?}"),
        )?;
        let len = size.into_iter().fold(1, usize::saturating_mul);
        let bytes = 0..len.saturating_mul(size_of::<T>());
        let extent = Extent { bytes, pixels: Some([corner, size]) };
        Ok(Area::new(Region { buffer: self.untyped.clone(), extent }, len))
    }
}

impl<T> From<&Image<T>> for Area<T> {
    fn from(image: &Image<T>) -> Self {
        Self::new(image.untyped.whole(), image.untyped.len())
    }
}

impl<T> AsRef<UntypedBuffer> for Image<T> {
    fn as_ref(&self) -> &UntypedBuffer {
        &self.untyped
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ImageLayout {
    pub shape: ImageShape,
    pub format: ImageFormat,
}

impl ImageLayout {
    pub(super) fn check_supported(self, context: &Context) -> Result<()> {
        let Self { shape, format } = self;
        let (formats, limits) = &context.images().0[shape.kind() as usize];
        let lacking = if !formats.contains(&format) {
            format!("an {} of {format}", shape.kind().type_name())
        } else if shape.size().iter().zip(limits).any(|(size, limit)| size > limit) {
            format!("the image size {shape:?}; its limit is {limits:?}")
        } else {
            return Ok(());
        };
        Err(Error::unsupported(context.device(), lacking))
    }

    pub(super) fn create(self, context: &Context) -> Result<Owned> {
        let (kind, [x, y, z]) = (self.shape.kind(), self.shape.size());
        // SAFETY: Zero is a valid value of every field.
        let mut description: cl::cl_image_desc = unsafe { std::mem::zeroed() };
        description.image_type = kind.name_and_code().1;
        description.image_width = x;
        match kind {
            ImageKind::D1 => {}
            ImageKind::D1Array => description.image_array_size = y,
            ImageKind::D2 => description.image_height = y,
            ImageKind::D2Array => (description.image_height, description.image_array_size) = (y, z),
            ImageKind::D3 => (description.image_height, description.image_depth) = (y, z),
        }
        let (flags, format) = (cl::CL_MEM_READ_WRITE, self.format.raw());
        // SAFETY: No host pointer is passed, and the new image is handed straight to its owner.
        unsafe {
            cl::create_image(context.raw(), flags, &format, &description, ptr::null_mut())
                .map(|image| Owned::new(image, cl::release_mem_object))
                .map_err(failed("clCreateImage"))
        }
    }
}

/// For each [`ImageKind`], a device's formats and its largest size.
pub(crate) struct ImageSupport([(Vec<ImageFormat>, [usize; 3]); 5]);

impl ImageSupport {
    pub fn query(context: &Owned, device: &Device) -> Self {
        let info = device.info();
        let has_images = info.image_support().unwrap_or(false);
        let [width, height, layers] =
            [info.image2d_max_width(), info.image2d_max_height(), info.image_max_array_size()]
                .map(Result::unwrap_or_default);
        let volume =
            [info.image3d_max_width(), info.image3d_max_height(), info.image3d_max_depth()];
        let volume = volume.map(Result::unwrap_or_default);
        Self(ImageKind::ALL.map(|kind| {
            let code = kind.name_and_code().1;
            let raw = has_images.then(|| {
                cl::get_supported_image_formats(context.raw(), cl::CL_MEM_READ_WRITE, code)
            });
            let raw = raw.and_then(Result::ok).unwrap_or_default();
            let limits = match kind {
                ImageKind::D1 | ImageKind::D2 => [width, height, 1],
                ImageKind::D1Array => [width, layers, 1],
                ImageKind::D2Array => [width, height, layers],
                ImageKind::D3 => volume,
            };
            (raw.iter().filter_map(ImageFormat::from_raw).collect(), limits)
        }))
    }

    pub fn formats(&self, kind: ImageKind) -> &[ImageFormat] {
        &self.0[kind as usize].0
    }
}
