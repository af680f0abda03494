use std::sync::Arc;

use bevy::{
    asset::{AssetLoader, AssetPath, LoadContext, io::Reader},
    platform::collections::HashMap,
    prelude::*,
};
use bevy_opencl_runtime::{BuildOptions, without_bom};

/// OpenCL C source from a `.cl` file or from text, or a binary from a `.clbin` file. It is built in
/// the background as soon as it is added, and again whenever it or one of its headers changes.
#[derive(Asset, TypePath, Clone, Debug)]
pub struct ClProgram {
    pub(super) name: Arc<str>,
    pub(super) source: Source,
    pub(super) options: BuildOptions,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Text(SourceFile),
    /// The name is its path.
    File,
    Binary(Arc<[u8]>),
}

impl ClProgram {
    /// A program from text. Errors call it `name`, and its `#include "..."` paths start at the
    /// asset folder.
    pub fn new(name: impl Into<Arc<str>>, source: impl Into<Arc<str>>) -> Self {
        let text = without_bom(&source.into()).into();
        Self::from_text(SourceFile { name: name.into(), path: None, text })
    }

    /// The source at this path in the asset folder. Unlike a loaded asset, each such program can
    /// have its own [options](Self::with_options).
    pub fn from_file(path: impl Into<Arc<str>>) -> Self {
        Self { name: path.into(), source: Source::File, options: default() }
    }

    /// What [`Program::binary`](bevy_opencl_runtime::Program::binary) gave. Errors call it `name`.
    pub fn from_binary(name: impl Into<Arc<str>>, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { name: name.into(), source: Source::Binary(bytes.into()), options: default() }
    }

    /// Builds the source with these macros and compiler options.
    #[must_use]
    pub fn with_options(self, options: BuildOptions) -> Self {
        Self { options, ..self }
    }

    /// Its options. Changing them in `Assets<ClProgram>` builds it again.
    pub fn options_mut(&mut self) -> &mut BuildOptions {
        &mut self.options
    }

    /// A directive for generated source, after which errors count lines from `line` of `file`.
    pub fn line_marker(file: &str, line: usize) -> String {
        format!("\n#line {line} {}\n", super::includes::quoted(file))
    }

    fn from_text(file: SourceFile) -> Self {
        Self { name: file.name.clone(), source: Source::Text(file), options: default() }
    }
}

/// A file that a program includes. It is never built alone.
#[derive(Asset, TypePath)]
pub(crate) struct HeaderFile(pub(super) SourceFile);

#[derive(Clone, Debug)]
pub(super) struct SourceFile {
    pub name: Arc<str>,
    pub path: Option<AssetPath<'static>>,
    pub text: Arc<str>,
}

impl SourceFile {
    fn decode(path: &AssetPath<'static>, bytes: Vec<u8>) -> Self {
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Self { name: path.to_string().into(), path: Some(path.clone()), text: text.into() }
    }
}

/// The headers that programs include with angle brackets, such as `<bevy_opencl/random.clh>`.
///
/// A plugin adds its own while the app is being built.
#[derive(Resource)]
pub struct ClHeaders(HashMap<Arc<str>, Arc<str>>);

impl Default for ClHeaders {
    fn default() -> Self {
        let headers = bevy_opencl_algorithms::HEADERS.iter();
        Self(headers.map(|&(name, text)| (name.into(), text.into())).collect())
    }
}

impl ClHeaders {
    /// Makes `#include <name>` stand for `text`.
    pub fn add(&mut self, name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) {
        self.0.insert(name.into(), text.into());
    }

    pub(super) fn find(&self, name: &str) -> Result<SourceFile, String> {
        let (name, text) = self.0.get_key_value(name).ok_or_else(|| {
            let mut known: Vec<_> = self.0.keys().map(AsRef::as_ref).collect();
            known.sort_unstable();
            format!("the built-in headers are {}; put quotes around your own", known.join(", "))
        })?;
        Ok(SourceFile { name: name.clone(), path: None, text: text.clone() })
    }
}

macro_rules! loader {
    ($loader:ident, $asset:ident, $extensions:expr, $make:expr) => {
        #[derive(TypePath)]
        pub(super) struct $loader;

        impl AssetLoader for $loader {
            type Asset = $asset;
            type Settings = ();
            type Error = std::io::Error;

            async fn load(
                &self,
                reader: &mut dyn Reader,
                _: &(),
                context: &mut LoadContext<'_>,
            ) -> std::io::Result<$asset> {
                let mut bytes = Vec::new();
                reader.read_to_end(&mut bytes).await?;
                let make: fn(&AssetPath<'static>, Vec<u8>) -> $asset = $make;
                Ok(make(context.path(), bytes))
            }

            fn extensions(&self) -> &[&str] {
                &$extensions
            }
        }
    };
}

loader!(ProgramLoader, ClProgram, ["cl", "clbin"], |path, bytes| match path.get_extension() {
    Some("clbin") => ClProgram::from_binary(path.to_string(), bytes),
    _ => ClProgram::from_text(SourceFile::decode(path, bytes)),
});
loader!(HeaderLoader, HeaderFile, ["clh"], |path, bytes| HeaderFile(SourceFile::decode(
    path, bytes
)));
