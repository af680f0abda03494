//! A kernel's parameters, and the check of arguments against them. Drivers check only sizes, if
//! that, and some crash on a number passed for a pointer.

use std::{any::TypeId, borrow::Cow, fmt};

use cl3::kernel as cl_kernel;
use glam::{Mat3, Mat3A};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    Access, ArgError, ArgKey, Args, Result,
    args::ArgValue,
    data_type::{HostType, Vector},
    driver::{Owned, failed},
};

/// PoCL renames anything that is named like a built-in function, such as `step` or `length`.
fn name_in_source(reported: String) -> String {
    reported.strip_prefix("_cl_").map_or(reported.clone(), str::to_owned)
}

pub(super) fn kernel_name(kernel: &Owned) -> Result<String> {
    let name = cl_kernel::get_kernel_info(kernel.raw(), cl_kernel::CL_KERNEL_FUNCTION_NAME);
    Ok(name_in_source(name.map_err(failed("clGetKernelInfo"))?.into()))
}

pub(super) fn parameter_count(kernel: &Owned) -> Result<u32> {
    let count = cl_kernel::get_kernel_info(kernel.raw(), cl_kernel::CL_KERNEL_NUM_ARGS);
    Ok(count.map_err(failed("clGetKernelInfo"))?.to_uint())
}

/// The arguments in the parameters' order, with none missing.
pub(super) type Bound<'a> = SmallVec<Option<&'a ArgValue>, 16>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Signature {
    pub parameters: Vec<Parameter>,
}

/// One of a [`Kernel`](super::Kernel)'s parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    name: String,
    passing: Passing,
    is_read_only: bool,
    /// The value's type, or the type pointed to.
    pub(super) type_name: String,
    pub(super) vector: Option<Vector>,
    pub(super) size: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Passing {
    Value,
    Global,
    Constant,
    Local,
    /// An image, a sampler or a pipe.
    Opaque,
}

impl Signature {
    pub fn query(kernel: &Owned) -> Result<Self> {
        let parameters = (0..parameter_count(kernel)?).map(|index| Parameter::query(kernel, index));
        Ok(Self { parameters: parameters.collect::<Result<_>>()? })
    }

    pub fn position(&self, key: &ArgKey) -> Option<usize> {
        match key {
            ArgKey::Name(name) => self.parameters.iter().position(|known| known.name == *name),
            ArgKey::Position(position) => Some(*position).filter(|at| *at < self.parameters.len()),
        }
    }

    /// Finds each parameter an argument that fits it.
    pub fn bind<'a>(&self, args: &'a Args) -> Result<Bound<'a>, ArgError> {
        let mut values: Bound = std::iter::repeat_n(None, self.parameters.len()).collect();
        for (key, arg) in args.entries() {
            let position = self.position(key).ok_or_else(|| ArgError::Unknown {
                key: key.to_string(),
                given: arg.to_string(),
                signature: self.to_string(),
            })?;
            let parameter = &self.parameters[position];
            let name = || parameter.name.clone();
            if !parameter.accepts(&arg.0) {
                let (expected, given) = (parameter.expectation(), arg.to_string());
                return Err(ArgError::Mismatch { name: name(), expected, given });
            }
            if values[position].replace(&arg.0).is_some() {
                return Err(ArgError::Repeated { name: name() });
            }
        }
        match values.iter().position(Option::is_none).map(|position| &self.parameters[position]) {
            Some(missing) => Err(ArgError::Missing {
                name: missing.name.clone(),
                expected: missing.declared_type(),
            }),
            None => self.check_images(&values).map(|()| values),
        }
    }

    /// Drivers accept one image as both input and output, and then read stale pixels.
    fn check_images(&self, values: &Bound) -> Result<(), ArgError> {
        let images = |access| {
            let all = self.parameters.iter().zip(values);
            all.filter(move |(it, _)| it.passing == Passing::Opaque && it.access() == access)
                .filter_map(|(it, value)| Some((&it.name, (*value)?.buffer()?.id())))
        };
        for (written, image) in images(Access::Write) {
            if let Some((read, _)) = images(Access::Read).find(|(_, other)| *other == image) {
                let (read, written) = (read.clone(), written.clone());
                return Err(ArgError::ImageReadAndWritten { read, written });
            }
        }
        Ok(())
    }
}

impl Parameter {
    fn query(kernel: &Owned, index: u32) -> Result<Self> {
        let query = |what| {
            cl_kernel::get_kernel_arg_info(kernel.raw(), index, what)
                .map_err(failed("clGetKernelArgInfo"))
        };
        let declared = String::from(query(cl_kernel::CL_KERNEL_ARG_TYPE_NAME)?);
        let type_name = declared.strip_suffix('*').unwrap_or(&declared).trim().to_owned();
        let access = query(cl_kernel::CL_KERNEL_ARG_ACCESS_QUALIFIER)?.to_uint();
        let passing = match query(cl_kernel::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.to_uint() {
            _ if access != cl_kernel::CL_KERNEL_ARG_ACCESS_NONE => Passing::Opaque,
            _ if type_name == "sampler_t" => Passing::Opaque,
            cl_kernel::CL_KERNEL_ARG_ADDRESS_GLOBAL => Passing::Global,
            cl_kernel::CL_KERNEL_ARG_ADDRESS_CONSTANT => Passing::Constant,
            cl_kernel::CL_KERNEL_ARG_ADDRESS_LOCAL => Passing::Local,
            _ => Passing::Value,
        };
        let (vector, size) = Vector::parse(&type_name).unzip();
        let name = name_in_source(query(cl_kernel::CL_KERNEL_ARG_NAME)?.into());
        let qualifiers = query(cl_kernel::CL_KERNEL_ARG_TYPE_QUALIFIER)?.to_ulong();
        let is_read_only = match passing {
            Passing::Opaque => access == cl_kernel::CL_KERNEL_ARG_ACCESS_READ_ONLY,
            Passing::Global => qualifiers & u64::from(cl_kernel::CL_KERNEL_ARG_TYPE_CONST) != 0,
            Passing::Constant | Passing::Value => true,
            Passing::Local => false,
        };
        Ok(Self { name, passing, is_read_only, type_name, vector, size })
    }

    /// Its name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of its type, or of the type that it points to; `None` for `void`, images, samplers
    /// and incomplete structs.
    pub fn size(&self) -> Option<usize> {
        self.size
    }

    /// Whether the kernel may write through it.
    pub fn access(&self) -> Access {
        if self.is_read_only { Access::Read } else { Access::Write }
    }

    /// What it takes of a launch's parameters, if it is a number, a vector or a global pointer. NVIDIA
    /// faults on a bundle that takes structs.
    pub(super) fn plain_size(&self) -> Option<usize> {
        match self.passing {
            Passing::Value => self.vector.and(self.size),
            Passing::Global => Some(size_of::<u64>()),
            _ => None,
        }
    }

    /// Whether only the compiler knows the size of its type.
    pub(super) fn needs_measuring(&self) -> bool {
        let carries_data = !matches!(self.passing, Passing::Opaque | Passing::Local);
        carries_data && self.size.is_none() && self.type_name != "void"
    }

    pub(super) fn is_value(&self) -> bool {
        self.passing == Passing::Value
    }

    fn accepts(&self, value: &ArgValue) -> bool {
        match (self.passing, value) {
            (Passing::Value, ArgValue::Value(host, _)) => self.accepts_value(host),
            (Passing::Global | Passing::Constant, _) => value.buffer().is_some_and(|buffer| {
                buffer.layout().is_none() && self.accepts_elements(&buffer.element())
            }),
            (Passing::Local, ArgValue::Local(memory)) => memory.bytes(Some(1)) > Some(0),
            (Passing::Opaque, ArgValue::Sampler(_)) => self.type_name == "sampler_t",
            (Passing::Opaque, ArgValue::Buffer(image)) => (image.layout())
                .is_some_and(|layout| self.type_name.ends_with(layout.shape.kind().type_name())),
            _ => false,
        }
    }

    fn accepts_value(&self, host: &HostType) -> bool {
        match (self.vector, host.vector()) {
            (Some(expected), Some(given)) if expected == given => true,
            (Some(expected), Some(given)) if expected.scalar != given.scalar => false,
            _ => self.size == Some(host.size) || self.widens_matrix(host),
        }
    }

    fn accepts_elements(&self, host: &HostType) -> bool {
        let Some(size) = self.size else { return true };
        match (self.vector, host.vector()) {
            (Some(expected), Some(given)) => expected.overlays(size, given, host.size),
            (Some(Vector { lanes: 1, .. }), None) => host.size.is_multiple_of(size),
            _ => size == host.size,
        }
    }

    fn widens_matrix(&self, host: &HostType) -> bool {
        host.id == TypeId::of::<Mat3>()
            && self.type_name == "mat3"
            && self.size == Some(size_of::<Mat3A>())
    }

    /// A packed `Vec3` becomes a `float3`, which has a fourth, unused lane. So do a `Mat3`'s columns.
    pub(super) fn pad<'a>(&self, host: &HostType, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.widens_matrix(host) {
            let wide = Mat3A::from(bytemuck::pod_read_unaligned::<Mat3>(bytes));
            return bytemuck::bytes_of(&wide).to_vec().into();
        }
        let mut bytes = Cow::Borrowed(bytes);
        if let Some(size) = self.size.filter(|size| *size > bytes.len()) {
            bytes.to_mut().resize(size, 0);
        }
        bytes
    }

    /// Its type, such as `global float*`.
    pub fn declared_type(&self) -> String {
        let name = &self.type_name;
        match self.passing {
            Passing::Value | Passing::Opaque => name.clone(),
            Passing::Global => format!("global {name}*"),
            Passing::Constant => format!("constant {name}*"),
            Passing::Local => format!("local {name}*"),
        }
    }

    fn expectation(&self) -> String {
        let declared = self.declared_type();
        match (self.passing, self.size) {
            (Passing::Value, Some(size)) => format!("`{declared}` ({size} bytes)"),
            (Passing::Global | Passing::Constant, Some(size)) => {
                format!("`{declared}` ({size} bytes each)")
            }
            _ => format!("`{declared}`"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let declare =
            |parameter: &Parameter| format!("{} {}", parameter.declared_type(), parameter.name);
        f.write_str(&self.parameters.iter().map(declare).collect::<Vec<_>>().join(", "))
    }
}
