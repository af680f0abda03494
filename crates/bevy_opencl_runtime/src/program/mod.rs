//! Building source or binaries, and the kernels that come out of them.

mod binary;
mod build_log;
mod bundle;
mod cache;
mod compile;
mod compiler;
mod kernel;
mod options;
mod parameterless;
mod signature;
mod type_sizes;

use std::{
    ffi::{CString, c_void},
    fmt,
    sync::Arc,
};

use binary::Description;
pub use cache::ProgramCache;
pub use compiler::{Compiler, PendingProgram};
pub use kernel::Kernel;
use kernel::KernelInner;
pub(crate) use kernel::WeakKernel;
pub use options::{BuildOptions, MacroValue};
pub use signature::Parameter;
use signature::{Signature, kernel_name};

use crate::{Context, Error, Result, context::Resident, driver::Owned};

/// OpenCL C, built for one device. Clones are cheap, and equal.
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    kernels: Vec<Kernel>,
    handle: Resident<Owned>,
    recipe: Arc<Recipe>,
    options: String,
    log: String,
    is_from_cache: bool,
}

/// What builds a program again for another device.
#[derive(Clone)]
pub(crate) enum Recipe {
    /// With the macros of the options in it.
    Source(Arc<str>, BuildOptions),
    Binary(Arc<[u8]>),
}

/// A program that the driver has built, before it is shared.
struct Built {
    kernels: Vec<KernelInner>,
    handle: Owned,
    options: String,
    log: String,
}

/// `source` without the byte order mark that some editors save, and that compilers refuse.
pub fn without_bom(source: &str) -> &str {
    source.trim_start_matches('\u{feff}')
}

impl Program {
    /// Compiles `source`, which can take seconds, or loads it from the context's cache. On a compile
    /// error, [`Error::Build`] has the log.
    pub fn build(context: &Context, source: &str) -> Result<Self> {
        Self::build_with(context, source, &BuildOptions::new())
    }

    /// The same, with macros and compiler options.
    pub fn build_with(context: &Context, source: &str, options: &BuildOptions) -> Result<Self> {
        let source = without_bom(source);
        Recipe::Source(options.apply_to(source)?.into(), options.clone()).build(context)
    }

    /// Loads what [`binary`](Self::binary) gave. One that is damaged, or is for another kind of
    /// device or another driver, is an [`Error::Binary`].
    pub fn from_binary(context: &Context, bytes: &[u8]) -> Result<Self> {
        Recipe::Binary(bytes.into()).build(context)
    }

    /// The same source and options, built for another device.
    pub fn build_for(&self, context: &Context) -> Result<Self> {
        if self.context() == context { Ok(self.clone()) } else { self.0.recipe.build(context) }
    }

    /// The driver's binary with the kernels' signatures, for [`from_binary`](Self::from_binary).
    pub fn binary(&self) -> Result<Vec<u8>> {
        let signature = |kernel: &Kernel| (kernel.name().to_owned(), kernel.signature().clone());
        let description = Description {
            device: binary::device_identity(self.context().device()),
            options: self.0.options.clone(),
            log: self.0.log.clone(),
            signatures: self.kernels().iter().map(signature).collect(),
        };
        Ok(binary::pack(&description, &compile::driver_binary(&self.0.handle)?))
    }

    /// Its kernels, sorted by name.
    pub fn kernels(&self) -> &[Kernel] {
        &self.0.kernels
    }

    /// The kernel called `name`. If there is none, the error lists those that exist.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let found = self.kernels().iter().find(|kernel| kernel.name() == name);
        found.cloned().ok_or_else(|| Error::NoSuchKernel {
            name: name.to_owned(),
            available: self.kernels().iter().map(|kernel| kernel.name().to_owned()).collect(),
        })
    }

    pub(crate) fn recipe(&self) -> &Arc<Recipe> {
        &self.0.recipe
    }

    /// The context that it was built for.
    pub fn context(&self) -> &Context {
        self.0.handle.context()
    }

    /// The options that the compiler was given.
    pub fn options(&self) -> &str {
        &self.0.options
    }

    /// The compiler's warnings.
    pub fn log(&self) -> &str {
        &self.0.log
    }

    /// Whether it was loaded from the [`ProgramCache`].
    pub fn is_from_cache(&self) -> bool {
        self.0.is_from_cache
    }

    /// The driver's answer to a `clGetProgramBuildInfo` query that gives text.
    pub fn build_info_text(&self, query: u32) -> Result<String> {
        compile::build_text(self.context(), &self.0.handle, query)
    }

    /// The driver's answer to a `clGetProgramBuildInfo` query that gives an integer.
    pub fn build_info_integer(&self, query: u32) -> Result<i64> {
        use cl3::program::{CL_PROGRAM_BUILD_LOG, CL_PROGRAM_BUILD_OPTIONS};
        let bytes = compile::build_data(self.context(), &self.0.handle, query)?;
        let narrow = bytemuck::try_pod_read_unaligned::<i32>(&bytes).map(i64::from);
        let number = narrow.or(bytemuck::try_pod_read_unaligned(&bytes)).ok();
        number
            .filter(|_| ![CL_PROGRAM_BUILD_LOG, CL_PROGRAM_BUILD_OPTIONS].contains(&query))
            .ok_or_else(|| Error::Invalid(format!("the build query {query:#x} gives no integer")))
    }

    /// The `cl_program`, valid while this lives.
    pub fn raw(&self) -> *mut c_void {
        self.0.handle.raw()
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.kernels()).finish()
    }
}

impl Recipe {
    pub fn build(&self, context: &Context) -> Result<Program> {
        let recipe = Arc::new(self.clone());
        let (source, build_options) = match self {
            Self::Binary(bytes) => {
                return Ok(Built::load(context, bytes)?.share(context, recipe, false));
            }
            Self::Source(source, options) => (source, options),
        };
        let options = build_options.command_line(compile::WITH_SIGNATURES)?;
        let entry = context.cache().and_then(|cache| {
            Some((cache, cache.entry(context.device(), source, options.as_bytes())?))
        });
        let cached = entry.as_ref().and_then(|(cache, entry)| cache.load(entry).ok());
        if let Some(built) = cached.and_then(|bytes| Built::load(context, &bytes).ok()) {
            return Ok(built.share(context, recipe, true));
        }

        let handle = compile::from_source(context, source, build_options)?;
        let kernels = compile::create_kernels(&handle)?.into_iter();
        let kernels = kernels.map(|kernel| KernelInner::from_source(context, kernel));
        let mut kernels = kernels.collect::<Result<Vec<_>>>()?;
        let is_measured = type_sizes::measure(context, source, build_options, &mut kernels)?;
        let log = compile::log(context, &handle, source)?;
        let options = options.to_string_lossy().into_owned();
        let program = Built { kernels, handle, options, log }.share(context, recipe, false);
        if let Some((cache, entry)) = entry.filter(|_| is_measured && !program.kernels().is_empty())
        {
            // The program is good even if it cannot be kept.
            let _ = program.binary().map(|bytes| cache.store(&entry, &bytes));
        }
        Ok(program)
    }
}

impl Built {
    fn load(context: &Context, bytes: &[u8]) -> Result<Self> {
        let (Description { options, log, mut signatures, .. }, binary) =
            binary::unpack(bytes, context.device())?;
        let command_line = CString::new(options.as_str()).unwrap_or_default();
        let handle = compile::from_binary(context, binary, &command_line)?;
        let describe = |kernel| {
            let name = kernel_name(&kernel)?;
            let unknown = || Error::Binary(format!("has no signature for `{name}`"));
            let signature: Signature = signatures.remove(&name).ok_or_else(unknown)?;
            KernelInner::new(context, kernel, signature)
        };
        let kernels = compile::create_kernels(&handle)?.into_iter().map(describe);
        Ok(Self { kernels: kernels.collect::<Result<_>>()?, handle, options, log })
    }

    fn share(self, context: &Context, recipe: Arc<Recipe>, is_from_cache: bool) -> Program {
        let Self { mut kernels, handle, options, log } = self;
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        let kernels =
            kernels.into_iter().map(|kernel| kernel.share(Some(recipe.clone()))).collect();
        let handle = context.adopt(handle, 0);
        Program(Arc::new(Inner { kernels, handle, recipe, options, log, is_from_cache }))
    }
}
