//! An adapter: one back end, as the program sees it.

use std::ffi::c_char;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};

use enum_map::EnumMap;
use parking_lot::Mutex;
use ur_core::{Backend, Callback, Error, List, Query, Ref, Result, log, object};
use ur_driver::gpu::Driver;
use ur_sys::{ur_adapter_info_t, ur_backend_t, ur_logger_level_t};

use crate::{Native, Platform};

/// Lasts as long as the process. Its count only decides when to tear down.
#[doc(alias = "ur_adapter_handle_t")]
pub struct Adapter {
    pub backend: Backend,
    users: AtomicU32,
    platforms: OnceLock<Vec<Ref<Platform>>>,
}

object!(
    Adapter,
    ur_adapter_handle_t_,
    ERROR_INVALID_VALUE,
    fn is_counted(&self) -> bool {
        false
    }
);

/// Which back ends the library presents.
#[derive(Clone, Copy)]
pub enum Offer {
    /// Linked directly, all of them.
    All,
    /// A loader takes one adapter from each file.
    Only(Backend),
    FirstAvailable,
    Nothing,
}

static OFFER: Mutex<Offer> = Mutex::new(Offer::All);
static ADAPTERS: LazyLock<EnumMap<Backend, OnceLock<Option<Ref<Adapter>>>>> =
    LazyLock::new(EnumMap::default);

impl Adapter {
    pub fn offer(offer: Offer) {
        *OFFER.lock() = offer;
    }

    /// Lists the back ends that have a working driver.
    #[doc(alias = "urAdapterGet")]
    pub fn list(adapters: List<Ref<Self>>) -> Result<()> {
        log::start();
        let available = Backend::ALL.into_iter().filter_map(Self::of);
        let offer = *OFFER.lock();
        let offered: Vec<_> = match offer {
            Offer::All => available.collect(),
            Offer::Only(backend) => Self::of(backend).into_iter().collect(),
            Offer::FirstAvailable => available.take(1).collect(),
            Offer::Nothing => Vec::new(),
        };
        for adapter in offered.iter().take(adapters.slots.len()) {
            adapter.retain()?;
        }
        adapters.fill(offered.into_iter().cloned())
    }

    fn of(backend: Backend) -> Option<&'static Ref<Self>> {
        let start = || {
            let natives = Self::start(backend)
                .inspect_err(|error| log!(info, backend, "not available: {error}"))
                .ok()?;
            let adapter = Ref::new(
                backend,
                Self {
                    backend,
                    users: AtomicU32::new(0),
                    platforms: OnceLock::new(),
                },
            );
            adapter.platforms.get_or_init(|| {
                natives
                    .into_iter()
                    .map(|native| Platform::new(&adapter, native))
                    .collect()
            });
            Some(adapter)
        };
        ADAPTERS[backend].get_or_init(start).as_ref()
    }

    fn start(backend: Backend) -> Result<Vec<Native>> {
        Ok(match backend {
            Backend::OpenCl => ur_driver::opencl::Platform::all()?
                .iter()
                .map(Native::OpenCl)
                .collect(),
            _ => vec![Native::Gpu(Driver::get(backend)?)],
        })
    }

    pub fn platforms(&self) -> &[Ref<Platform>] {
        self.platforms.get().map_or(&[], Vec::as_slice)
    }

    #[doc(alias = "urPlatformGet")]
    pub fn list_platforms(&self, platforms: List<Ref<Platform>>) -> Result<()> {
        platforms.fill(self.platforms().iter().cloned())
    }

    #[doc(alias = "urAdapterRetain")]
    pub fn retain(&self) -> Result<()> {
        self.users.fetch_add(1, Ordering::AcqRel);
        Ok(())
    }

    #[doc(alias = "urAdapterRelease")]
    pub fn release(&self) -> Result<()> {
        if self
            .users
            .try_update(Ordering::AcqRel, Ordering::Acquire, |users| {
                users.checked_sub(1)
            })
            == Ok(1)
        {
            log::stop_listening(self.backend);
            let mut started = ADAPTERS
                .values()
                .filter_map(|adapter| adapter.get()?.as_ref());
            if started.all(|adapter| adapter.users.load(Ordering::Acquire) == 0) {
                ur_core::teardown::run();
            }
        }
        Ok(())
    }

    #[doc(alias = "urAdapterGetInfo")]
    pub fn info(&self, name: ur_adapter_info_t, query: Query) -> Result<()> {
        match name {
            ur_adapter_info_t::BACKEND => query.value(ur_backend_t::from(self.backend)),
            ur_adapter_info_t::REFERENCE_COUNT => query.value(self.users.load(Ordering::Acquire)),
            ur_adapter_info_t::VERSION => query.value(1u32),
            _ => Err(Error::unknown_query()),
        }
    }

    #[doc(alias = "urAdapterGetLastError")]
    pub fn last_error(&self) -> Result<(*const c_char, i32)> {
        Ok(Error::last(self.backend))
    }

    #[doc(alias = "urAdapterSetLoggerCallback")]
    pub fn set_logger(
        &self,
        logger: Callback<(ur_logger_level_t, *const c_char)>,
        level: ur_logger_level_t,
    ) -> Result<()> {
        log::listen(self.backend, Some(logger), level);
        Ok(())
    }

    #[doc(alias = "urAdapterSetLoggerCallbackLevel")]
    pub fn set_logger_level(&self, level: ur_logger_level_t) -> Result<()> {
        log::listen(self.backend, None, level);
        Ok(())
    }
}
