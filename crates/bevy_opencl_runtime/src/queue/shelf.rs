//! The programs that a queue builds for itself, on its own thread or ahead of time on another.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::{BuildOptions, Context, Error, Program, Result, program::Recipe, threads::lock};

/// Whoever asks first builds it, and others wait for that.
type Slot = Arc<Mutex<Option<Result<Program>>>>;

/// The compiler's verdict is kept. After a failure of the driver, the next to ask tries again.
fn get_or_build(slot: &Slot, build: impl FnOnce() -> Result<Program>) -> Result<Program> {
    let mut kept = lock(slot);
    kept.take_if(|kept| matches!(kept, Err(error) if !matches!(error, Error::Build { .. })));
    kept.get_or_insert_with(build).clone()
}

/// Clones share the programs. Every call passes the same context.
#[derive(Clone, Default)]
pub(super) struct Shelf(Arc<Mutex<Slots>>);

#[derive(Default)]
struct Slots {
    /// By the address and length of the source.
    own: HashMap<(usize, usize, BuildOptions), Slot>,
    /// Builds of other devices' programs, by the address of the recipe.
    rebuilt: HashMap<usize, (Weak<Recipe>, Slot)>,
}

impl Shelf {
    pub fn program(
        &self,
        context: &Context,
        source: &'static str,
        options: BuildOptions,
    ) -> Result<Program> {
        let key = (source.as_ptr().addr(), source.len(), options.clone());
        let slot = lock(&self.0).own.entry(key).or_default().clone();
        get_or_build(&slot, || Program::build_with(context, source, &options))
    }

    pub fn rebuilt(&self, context: &Context, recipe: &Arc<Recipe>) -> Result<Program> {
        let (key, new) = (Arc::as_ptr(recipe).addr(), || (Arc::downgrade(recipe), Slot::default()));
        let slot = lock(&self.0).rebuilt.entry(key).or_insert_with(new).1.clone();
        get_or_build(&slot, || recipe.build(context))
    }

    pub fn trim(&self) {
        lock(&self.0).rebuilt.retain(|_, (recipe, _)| recipe.strong_count() > 0);
    }
}
