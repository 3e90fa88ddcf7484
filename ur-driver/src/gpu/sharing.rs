//! Memory and events that are shared: with the host's own memory, other devices and other processes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE, CU_MEMHOSTREGISTER_READ_ONLY,
    CUdevice, CUdevice_P2PAttribute, CUevent_flags, CUipcEventHandle, CUipcMem_flags,
    CUipcMemHandle,
};
use parking_lot::{Mutex, RwLock};
use ur_core::leaks::Counted;
use ur_core::ticket::Key;
use ur_core::{Addr, Error, NativeOwnership, Result};
use ur_sys::ur_result_t;

use super::{Device, Event, call, get};

const PEER_ALREADY_ENABLED: i32 = 704;
const PEER_NOT_ENABLED: i32 = 705;
const ALREADY_REGISTERED: i32 = 712;

/// The start and end of each pinned range.
static PINNED: RwLock<BTreeMap<Addr, Addr>> = RwLock::new(BTreeMap::new());
static HAS_PINNED: AtomicBool = AtomicBool::new(false);

/// The program's own host memory, pinned until this is dropped.
pub struct Pinned {
    device: &'static Device,
    start: Addr,
    _counted: Counted<Self>,
}

impl Pinned {
    pub fn new(device: &'static Device, start: Addr, size: usize, read_only: bool) -> Result<Self> {
        let read_only = if read_only {
            CU_MEMHOSTREGISTER_READ_ONLY
        } else {
            0
        };
        let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | read_only;
        // SAFETY: the driver checks that the range is mapped.
        match unsafe { call!(device, cuMemHostRegister_v2(start.pointer(), size, flags)) } {
            Ok(()) => {
                PINNED.write().insert(start, start + size);
                HAS_PINNED.store(true, Ordering::Release);
                Ok(Self {
                    device,
                    start,
                    _counted: Counted::default(),
                })
            }
            Err(error) if error.is_out_of_memory() => {
                Err(error.recode(ur_result_t::ERROR_OUT_OF_HOST_MEMORY))
            }
            Err(error) if error.driver_code() == ALREADY_REGISTERED => {
                Err(error.recode(ur_result_t::ERROR_INVALID_VALUE))
            }
            Err(error) => Err(error),
        }
    }

    /// How far into a range pinned memory first starts or ends. The driver refuses a copy that
    /// runs off the end of pinned memory.
    #[inline]
    pub fn first_edge(start: Addr, size: usize) -> Option<usize> {
        if !HAS_PINNED.load(Ordering::Acquire) {
            return None;
        }
        let pinned = PINNED.read();
        let around = pinned
            .range(..=start)
            .next_back()
            .map(|(_, end)| end)
            .filter(|end| **end > start);
        let edge = around.or_else(|| pinned.range(start..).next().map(|(next, _)| next))?;
        Some(edge.0 - start.0).filter(|distance| *distance < size)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        PINNED.write().remove(&self.start);
        // SAFETY: we registered it.
        _ = unsafe { call!(self.device, cuMemHostUnregister(self.start.pointer())) };
    }
}

/// The address of each open key on each device, and how often it is open. The driver would count
/// too, but compute-sanitizer takes the first close for the last.
static OPEN: Mutex<BTreeMap<(CUdevice, Key), (Addr, usize)>> = Mutex::new(BTreeMap::new());

/// Another process's allocation, mapped until this is dropped.
pub struct Foreign {
    device: &'static Device,
    key: Key,
    pub start: Addr,
    _counted: Counted<Self>,
}

impl Foreign {
    /// The key to an allocation of ours that starts at `base`.
    pub fn key_of(device: &Device, base: Addr) -> Result<Key> {
        // SAFETY: writes one handle.
        let handle = unsafe { get!(device, cuIpcGetMemHandle(_, base.0 as u64)) }?;
        Ok(handle.reserved.map(|byte| byte as u8))
    }

    pub fn open(device: &'static Device, key: Key) -> Result<Self> {
        let handle = CUipcMemHandle {
            reserved: key.map(|byte| byte as c_char),
        };
        let flags = CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        let mut open = OPEN.lock();
        let (start, count) = match open.entry((device.raw, key)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                // SAFETY: writes one address.
                let start = unsafe { get!(device, cuIpcOpenMemHandle_v2(_, handle, flags)) }?;
                entry.insert((Addr(start as usize), 0))
            }
        };
        *count += 1;
        Ok(Self {
            device,
            key,
            start: *start,
            _counted: Counted::default(),
        })
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        let (mut open, name) = (OPEN.lock(), (self.device.raw, self.key));
        let (_, count) = open.get_mut(&name).expect("it is open");
        *count -= 1;
        if *count == 0 {
            open.remove(&name);
            // SAFETY: pairs with the one open.
            _ = unsafe { call!(self.device, cuIpcCloseMemHandle(self.start.0 as u64)) };
        }
    }
}

impl Event {
    /// An event that other processes can open.
    pub fn interprocess(device: &'static Device) -> Result<Self> {
        if device.driver.api.cuIpcGetEventHandle.is_none() {
            return Err(Error::unsupported());
        }
        let flags = CUevent_flags::CU_EVENT_INTERPROCESS as u32
            | CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: writes one handle.
        let raw = unsafe { get!(device, cuEventCreate(_, flags)) }?;
        Ok(Self::import(
            device,
            raw.expose_provenance(),
            NativeOwnership::Owned,
        ))
    }

    pub fn key(&self) -> Result<Key> {
        // SAFETY: the event is alive, and the call writes one handle.
        let handle = unsafe { get!(self.device, cuIpcGetEventHandle(_, self.raw())) }?;
        Ok(handle.reserved.map(|byte| byte as u8))
    }

    pub fn open(device: &'static Device, key: Key) -> Result<Self> {
        let handle = CUipcEventHandle {
            reserved: key.map(|byte| byte as c_char),
        };
        // SAFETY: writes one handle.
        let raw = unsafe { get!(device, cuIpcOpenEventHandle(_, handle)) }?;
        Ok(Self::import(
            device,
            raw.expose_provenance(),
            NativeOwnership::Owned,
        ))
    }
}

impl Device {
    /// Whether this device can be given access to the memory of `peer`, which is another.
    pub fn can_access(&self, peer: &Self) -> Result<bool> {
        // SAFETY: writes one integer.
        Ok(self.raw != peer.raw
            && unsafe { get!(self.driver, cuDeviceCanAccessPeer(_, self.raw, peer.raw)) }? != 0)
    }

    pub fn has_atomics_on(&self, peer: &Self) -> Result<bool> {
        let atomics = CUdevice_P2PAttribute::CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
        // SAFETY: writes one integer.
        Ok(self.can_access(peer)?
            && unsafe {
                get!(
                    self.driver,
                    cuDeviceGetP2PAttribute(_, atomics, self.raw, peer.raw)
                )
            }? != 0)
    }

    pub fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let peer = peer.context()?;
        // SAFETY: the peer's context is retained.
        let result = unsafe {
            if enabled {
                call!(self, cuCtxEnablePeerAccess(peer, 0))
            } else {
                call!(self, cuCtxDisablePeerAccess(peer))
            }
        };
        result.map_err(|error: Error| match error.driver_code() {
            PEER_ALREADY_ENABLED | PEER_NOT_ENABLED => {
                error.recode(ur_result_t::ERROR_INVALID_OPERATION)
            }
            _ => error,
        })
    }
}
