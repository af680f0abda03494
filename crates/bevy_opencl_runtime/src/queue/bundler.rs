//! Finds the small launches of a batch that can go to the driver as one.

use std::{ops::Range, sync::Arc};

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::{
    Access, Args, BufferId, Command, Compiler, Kernel, NdRange, PendingProgram, Program,
    command::Action, program::WeakKernel, threads::isolate,
};

/// Fewer like launches than this are not worth a build.
const LEAST_LAUNCHES: usize = 8;

#[derive(Default)]
pub(super) struct Bundler {
    /// By the kernel's address and the number of axes. They drop ahead of the compiler, which
    /// would wait for them.
    builds: HashMap<(usize, usize), Build>,
    compiler: Option<Compiler>,
}

struct Build {
    kernel: WeakKernel,
    program: PendingProgram,
}

/// The launch that stands for several.
pub(super) struct Bundle {
    pub name: Arc<str>,
    pub launch: (Kernel, NdRange, Args),
    pub count: u32,
}

fn as_launch(command: &Command) -> Option<(&Kernel, NdRange, &Args)> {
    match &command.action {
        Action::Launch { kernel, range, args } if !command.needs_earlier_work => {
            Some((kernel, *range, args))
        }
        _ => None,
    }
}

impl Bundler {
    /// Moves like launches together, ahead of commands that they do not depend on. Returns each run
    /// of them, whose members are independent.
    pub fn gather(&mut self, commands: &mut [Command]) -> Vec<Range<usize>> {
        let common = common_kernels(commands);
        if common.is_empty() {
            return Vec::new();
        }
        let places = places(commands, &common);
        let mut order = Vec::from_iter(0..commands.len());
        order.sort_by_key(|index| places[*index]);
        let mut end = 0;
        let runs = order.chunk_by(|a, b| places[*a] == places[*b]).map(|run| {
            end += run.len();
            end - run.len()..end
        });
        let runs = runs.filter(|run| run.len() > 1).collect();
        permute(commands, order);
        runs
    }

    /// For one of those runs, once its kernel is this device's.
    pub fn bundle(&mut self, run: &[Command]) -> Option<Bundle> {
        let launches = Option::<Vec<_>>::from_iter(run.iter().map(as_launch))?;
        let &(kernel, range, _) = launches.first()?;
        let program = self.program(kernel, range)?;
        let launch = kernel.bundled(program, range, launches.iter().map(|(.., args)| *args))?;
        Some(Bundle { name: kernel.shared_name().clone(), launch, count: run.len() as u32 })
    }

    pub fn trim(&mut self) {
        self.builds.retain(|_, build| build.kernel.is_alive());
    }

    /// A bundle that is still building, or fails to, leaves its launches as they are.
    fn program(&mut self, kernel: &Kernel, range: NdRange) -> Option<&Program> {
        let key = (kernel.address(), range.dimension);
        if !self.builds.contains_key(&key) {
            let recipe = kernel.bundle_recipe(range)?;
            self.compiler = self.compiler.take().or_else(|| Compiler::new(kernel.context()).ok());
            let program = (self.compiler.as_ref()?)
                .start(move |context| isolate(|| recipe.build(context)).flatten());
            let kernel = kernel.downgrade();
            self.builds.insert(key, Build { kernel, program });
        }
        self.builds.get(&key)?.program.outcome()?.as_ref().ok()
    }
}

/// The addresses of those that are launched on many different sets of buffers. This is quick, and
/// spares the substeps of a simulation a closer look.
fn common_kernels(commands: &[Command]) -> HashSet<usize> {
    let mut seen = HashMap::<_, Vec<&Args>>::new();
    for (kernel, _, args) in commands.iter().filter_map(as_launch) {
        let is_like =
            |other: &&Args| other.buffers().map(|it| it.id()).eq(args.buffers().map(|it| it.id()));
        let sets = seen.entry(kernel.address()).or_default();
        if sets.len() < LEAST_LAUNCHES && !sets.iter().any(is_like) {
            sets.push(args);
        }
    }
    seen.into_iter().filter(|(_, sets)| sets.len() == LEAST_LAUNCHES).map(|(it, _)| it).collect()
}

/// Where each command goes, counted from 1: its own place, or that of the first of its run.
fn places(commands: &[Command], common: &HashSet<usize>) -> Vec<usize> {
    #[derive(Default)]
    struct Last {
        use_of_any_kind: usize,
        write: usize,
    }
    let mut lasts = HashMap::<BufferId, Last>::with_capacity(commands.len());
    // The place of each kind of launch's latest run, and the room that is left in it.
    let mut open = HashMap::<(usize, NdRange), (usize, usize)>::new();
    let mut uses = Vec::new();
    let place_of = |(command, own): (&Command, usize)| {
        uses.clear();
        uses.extend(command.uses().map(|(buffer, access)| (buffer.id(), access)));
        let mut place = own;
        match as_launch(command) {
            Some((kernel, range, _)) if common.contains(&kernel.address()) => {
                let must_follow = uses.iter().filter_map(|(buffer, access)| {
                    let last = lasts.get(buffer)?;
                    Some(if *access == Access::Write { last.use_of_any_kind } else { last.write })
                });
                let run = open.entry((kernel.address(), range)).or_default();
                if run.1 == 0 || Some(run.0) <= must_follow.max() {
                    *run = (own, kernel.bundle_width(range));
                }
                (place, run.1) = (run.0, run.1 - 1);
            }
            _ if command.action.orders_all_work() => open.clear(),
            _ => {}
        }
        for (buffer, access) in &uses {
            let last = lasts.entry(*buffer).or_default();
            last.use_of_any_kind = last.use_of_any_kind.max(place);
            if *access == Access::Write {
                last.write = place;
            }
        }
        place
    };
    commands.iter().zip(1..).map(place_of).collect()
}

/// Brings the item at `order[n]` to `n`.
fn permute<T>(items: &mut [T], mut order: Vec<usize>) {
    for start in 0..items.len() {
        let mut at = start;
        while order[at] != start {
            let next = std::mem::replace(&mut order[at], at);
            items.swap(at, next);
            at = next;
        }
        order[at] = at;
    }
}
