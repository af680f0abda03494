//! Where a buffer's contents are: nowhere yet, or on one or more devices.
//!
//! A device that reads a buffer gets a copy. One that writes it then has the only one.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use super::{
    BufferId, ExportedMemory, Extent, HostBytes, UntypedBuffer, buffer::Inner, create_buffer,
    external, transfer,
};
use crate::{
    Access, Context, Device, Error, Result, context::Resident, driver::Owned, threads::lock,
};

/// How much of a buffer is in host memory at once, on its way between devices.
const MOVE_STEP: usize = 32 << 20;

pub(super) struct Residence {
    origin: Origin,
    /// Counts the buffer's size as in use until it is allocated.
    reservation: Option<Resident<()>>,
    copies: Vec<Allocation>,
    /// A lost device has dropped a command that was to write it.
    has_missed_a_write: bool,
}

pub(super) enum Origin {
    Zeros,
    Data(Box<dyn HostBytes>),
    Import(Box<dyn FnMut(u64) -> Result<ExportedMemory, String> + Send>),
}

impl Residence {
    pub fn new(origin: Origin) -> Self {
        Self { origin, reservation: None, copies: Vec::new(), has_missed_a_write: false }
    }

    fn copy_on(&self, context: &Context) -> Option<&Allocation> {
        self.copies.iter().find(|copy| copy.context() == context)
    }

    /// A copy to read from: one on a working device, if there is one.
    fn source(&self) -> Option<&Allocation> {
        self.copies.iter().min_by_key(|copy| copy.context().is_lost())
    }

    /// Returns whether there was a copy there.
    fn leave(&mut self, context: &Context) -> bool {
        self.reservation.take_if(|reservation| reservation.context() == context);
        self.copies.extract_if(.., |copy| copy.context() == context).count() > 0
    }
}

/// A buffer's memory on one device. Commands hold a clone until they have run.
#[derive(Clone)]
pub(crate) struct Allocation(Arc<Resident<Memory>>);

// The OpenCL buffer is released before the memory that it was imported from.
struct Memory {
    handle: Owned,
    _exporter: Option<Box<dyn Send + Sync>>,
}

impl Allocation {
    pub fn handle(&self) -> &Owned {
        &self.0.handle
    }

    pub fn context(&self) -> &Context {
        self.0.context()
    }

    /// Reads now, from the device that has it.
    pub fn download(&self, extent: &Extent, target: &mut [u8]) -> Result<()> {
        self.context().check_not_lost()?;
        transfer::download(self.context(), self.handle(), extent, target)
    }

    /// Passes `extent` to `upload` a part at a time, with each part's place in `target`.
    pub fn relay(
        &self,
        extent: &Extent,
        target: &Extent,
        mut upload: impl FnMut(&Extent, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let size = extent.bytes.len();
        let step = if extent.pixels.or(target.pixels).is_some() { size } else { MOVE_STEP };
        let mut part = vec![0; size.min(step)];
        for start in (0..size).step_by(step.max(1)) {
            let part = &mut part[..step.min(size - start)];
            let [from, to] = [extent, target].map(|Extent { bytes, pixels }| {
                let first = bytes.start + start;
                Extent { bytes: first..first + part.len(), pixels: *pixels }
            });
            self.download(&from, part)?;
            upload(&to, part)?;
        }
        Ok(())
    }
}

/// Enqueues the first contents of a new allocation.
pub(crate) trait Initializer {
    fn clear(&mut self, memory: &Allocation, extent: &Extent, imported: bool) -> Result<()>;
    /// Returns once the device has the data.
    fn upload(&mut self, memory: &Allocation, extent: &Extent, data: &[u8]) -> Result<()>;
}

impl UntypedBuffer {
    /// Returns its size, if the device could have it were it empty.
    pub(crate) fn check_suits(&self, context: &Context) -> Result<u64> {
        self.layout().map_or(Ok(()), |layout| layout.check_supported(context))?;
        self.check_size(context.device()).map(|()| self.size() as u64)
    }

    /// Passes if it is within the device's limit for one buffer.
    pub fn check_size(&self, device: &Device) -> Result<()> {
        let (bytes, limit) = (self.size(), device.max_buffer_size());
        if bytes > limit.into() { Err(Error::BufferTooLarge { bytes, limit }) } else { Ok(()) }
    }

    fn check_room(&self, context: &Context) -> Result<u64> {
        let bytes = self.check_suits(context)?;
        context.check_room(bytes).map(|()| bytes)
    }

    pub(super) fn reserve(&self, context: &Context) -> Result<()> {
        let reservation = context.adopt((), self.check_room(context)?);
        lock(&self.0.residence).reservation = Some(reservation);
        context.tenants().add(self);
        Ok(())
    }

    /// Its memory on another device, if it has some there and none on this one.
    pub(crate) fn only_elsewhere(&self, context: &Context) -> Option<Allocation> {
        let residence = lock(&self.0.residence);
        residence.source().filter(|_| residence.copy_on(context).is_none()).cloned()
    }

    /// Its memory on this device, which is allocated and filled if need be. After a failure the
    /// contents stay where they were.
    pub(crate) fn bring_to(
        &self,
        context: &Context,
        initializer: &mut impl Initializer,
    ) -> Result<Allocation> {
        let residence = &mut *lock(&self.0.residence);
        if let Some(copy) = residence.copy_on(context) {
            return Ok(copy.clone());
        }
        if self.is_imported() && !residence.copies.is_empty() {
            return Err(Error::Immovable("memory that is shared with the renderer"));
        }
        residence.reservation = None;
        let memory = self.allocate(context, &mut residence.origin)?;
        let whole = self.whole().extent;
        match (residence.source(), &residence.origin) {
            (Some(source), _) => source
                .relay(&whole, &whole, |part, data| initializer.upload(&memory, part, data))?,
            (None, Origin::Data(data)) => initializer.upload(&memory, &whole, data.bytes())?,
            (None, _) => initializer.clear(&memory, &whole, self.is_imported())?,
        }
        residence.origin = Origin::Zeros;
        residence.copies.push(memory.clone());
        context.tenants().add(self);
        Ok(memory)
    }

    fn allocate(&self, context: &Context, origin: &mut Origin) -> Result<Allocation> {
        let bytes = self.check_room(context)?;
        // Drivers refuse an empty buffer.
        let size = bytes.max(1);
        let (handle, _exporter) = match (origin, self.layout()) {
            (Origin::Import(export), _) => {
                let exported = export(size).map_err(Error::Sharing)?;
                external::import(context, exported).map(|(handle, owner)| (handle, Some(owner)))?
            }
            (_, Some(layout)) => (layout.create(context)?, None),
            _ => (create_buffer(context, cl3::memory::CL_MEM_READ_WRITE, size as usize)?, None),
        };
        Ok(Allocation(Arc::new(context.adopt(Memory { handle, _exporter }, bytes))))
    }

    /// Call when a command with this `access` is enqueued on the device, which has a copy.
    pub(crate) fn note_use(&self, context: &Context, access: impl FnOnce() -> Access) {
        let copies = &mut lock(&self.0.residence).copies;
        if copies.len() > 1 && access() == Access::Write {
            copies.retain(|copy| copy.context() == context);
        }
    }

    /// Takes it off `old`, moving it to `context` if `old` has the only copy.
    pub(crate) fn evacuate(
        &self,
        old: &Context,
        context: &Context,
        initializer: &mut impl Initializer,
    ) -> Result<()> {
        if matches!(&lock(&self.0.residence).copies[..], [only] if only.context() == old) {
            self.bring_to(context, initializer)?;
        }
        lock(&self.0.residence).leave(old);
        Ok(())
    }

    pub(crate) fn miss_write(&self, lost: &Context) {
        lock(&self.0.residence).has_missed_a_write = true;
        lost.tenants().add(self);
    }

    /// Takes it off a lost device. Returns whether that had, or was to get, the only copy.
    pub(crate) fn discard(&self, lost: &Context) -> bool {
        let mut residence = lock(&self.0.residence);
        let was_there = residence.leave(lost) | std::mem::take(&mut residence.has_missed_a_write);
        let is_reset = was_there && residence.copies.is_empty();
        if is_reset {
            if matches!(residence.origin, Origin::Data(_)) {
                residence.origin = Origin::Zeros;
            }
            lock(self.users()).restart();
        }
        is_reset
    }

    /// Exchanges the memory of two buffers, each of which has one copy, on the same device.
    pub(crate) fn swap_memory(&self, other: &Self) {
        let own = std::mem::take(&mut lock(&self.0.residence).copies);
        let others = std::mem::replace(&mut lock(&other.0.residence).copies, own);
        lock(&self.0.residence).copies = others;
    }
}

/// The buffers that have been on a device. Some may since have left.
#[derive(Default)]
pub(crate) struct Tenants(Mutex<HashMap<BufferId, Weak<Inner>>>);

impl Tenants {
    fn add(&self, buffer: &UntypedBuffer) {
        let mut tenants = lock(&self.0);
        if tenants.len() == tenants.capacity() {
            tenants.retain(|_, tenant| tenant.strong_count() > 0);
            // So that as many can be added before the next sweep.
            let live = tenants.len();
            tenants.reserve(live);
        }
        tenants.insert(buffer.id(), Arc::downgrade(&buffer.0));
    }

    pub fn list(&self) -> Vec<UntypedBuffer> {
        lock(&self.0).values().filter_map(Weak::upgrade).map(UntypedBuffer).collect()
    }
}
