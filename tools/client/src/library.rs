//! Opens a library, finds its release and resolves its entry points.

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ur_sys::*;

use crate::{Adapter, Error, LaunchStyle, OpenError, Result, call};

fn resolve<F: Copy>(library: &libloading::Library, name: &str) -> Option<F> {
    // SAFETY: `F` is the type that the release's header gives this symbol, or is never called, and
    // the library is never closed.
    unsafe { library.get::<F>(name.as_bytes()) }
        .ok()
        .map(|symbol| *symbol)
}

macro_rules! table {
    ($(#[$doc:meta])* $table:ident from $module:ident: $($name:ident),* $(,)?) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        #[derive(Default)]
        pub struct $table {
            $(pub $name: Option<ur_sys::$module::$name>,)*
        }

        impl $table {
            fn resolve(library: &libloading::Library) -> Self {
                Self { $($name: resolve(library, stringify!($name)),)* }
            }
        }
    };
}

macro_rules! newest_table {
    ($($name:ident),* $(,)?) => {
        table! {
            /// The newest release's entry points. One that the library lacks, or declares differently, is `None`.
            EntryPoints from entry: $($name),*
        }
    };
}

ur_sys::with_entry_points!(newest_table);

table! {
    /// How releases before 2026.2 set arguments and launch.
    SetArgumentEntryPoints from v2026_1: urKernelSetArgValue, urKernelSetArgLocal, urKernelSetArgPointer,
        urKernelSetArgSampler, urKernelSetArgMemObj, urEnqueueKernelLaunch
}

table! {
    /// The entry points whose signature changed after 2025.3. All are `None` in later releases.
    V2025EntryPoints from v2025_3: urEnqueueKernelLaunch, urBindlessImagesImageCopyExp, urProgramBuildExp,
        urProgramCompileExp, urProgramLinkExp
}

/// An open library. It stays loaded until the process ends.
pub struct Library {
    pub release: &'static Release,
    pub set_argument: SetArgumentEntryPoints,
    pub v2025: V2025EntryPoints,
    newest: EntryPoints,
    sets_arguments: AtomicBool,
    failed_release: Mutex<Option<Error>>,
    _library: libloading::Library,
}

impl Deref for Library {
    type Target = EntryPoints;

    fn deref(&self) -> &EntryPoints {
        &self.newest
    }
}

impl Library {
    /// # Safety
    ///
    /// The file must be a Unified Runtime library. Devices use memory behind the compiler's back, so
    /// no wrapper can check what it is given: the caller vouches that every pointer, [`crate::Address`]
    /// and kernel passed to this library is valid for as long as the specification requires.
    pub unsafe fn open(path: impl AsRef<OsStr>) -> Result<&'static Self, OpenError> {
        // SAFETY: the caller says that it is a UR library, whose initialisers are harmless.
        let library =
            unsafe { libloading::Library::new(path.as_ref()) }.map_err(OpenError::Load)?;
        let exports = |name: &&str| resolve::<unsafe extern "C" fn()>(&library, name).is_some();
        // Each release has an entry point that the one before it lacks.
        let release = (RELEASES.iter().rev())
            .find(|release| {
                release
                    .tables
                    .iter()
                    .flat_map(|table| table.slots)
                    .filter(|slot| **slot != "reserved")
                    .all(exports)
            })
            .ok_or(OpenError::UnknownRelease)?;

        let mut newest = EntryPoints::resolve(&library);
        let mut set_argument = SetArgumentEntryPoints::resolve(&library);
        let mut v2025 = V2025EntryPoints::default();
        if release.name == "2025.3" {
            v2025 = V2025EntryPoints::resolve(&library);
            set_argument.urEnqueueKernelLaunch = None;
            newest.urBindlessImagesImageCopyExp = None;
            newest.urProgramBuildExp = None;
            newest.urProgramCompileExp = None;
            newest.urProgramLinkExp = None;
        }
        Ok(Box::leak(Box::new(Self {
            release,
            sets_arguments: AtomicBool::new(newest.urEnqueueKernelLaunchWithArgsExp.is_none()),
            set_argument,
            v2025,
            newest,
            failed_release: Mutex::new(None),
            _library: library,
        })))
    }

    /// Calls `urLoaderInit` with the named layers enabled.
    pub fn init(&self, layers: &[&CStr]) -> Result<()> {
        if layers.is_empty() {
            return call!(
                self,
                urLoaderInit(ur_device_init_flags_t::EMPTY, null_mut())
            );
        }
        let config = returned(|out| call!(self, urLoaderConfigCreate(out)))?;
        let result = (layers.iter())
            .try_for_each(|layer| call!(self, urLoaderConfigEnableLayer(config, layer.as_ptr())))
            .and_then(|()| call!(self, urLoaderInit(ur_device_init_flags_t::EMPTY, config)));
        result.and(call!(self, urLoaderConfigRelease(config)))
    }

    /// Every object must be gone by now.
    pub fn tear_down(&self) -> Result<()> {
        call!(self, urLoaderTearDown())
    }

    pub fn adapters(&'static self) -> Result<Vec<Adapter>> {
        let handles = listed(|count, out, total| call!(self, urAdapterGet(count, out, total)))?;
        Ok(handles
            .into_iter()
            .map(|raw| Adapter::from_raw(self, raw))
            .collect())
    }

    /// The ways in which this release can launch a kernel, the default first.
    pub fn launch_styles(&self) -> &'static [LaunchStyle] {
        match (
            self.urEnqueueKernelLaunchWithArgsExp,
            self.set_argument.urKernelSetArgValue,
        ) {
            (Some(_), Some(_)) => &[LaunchStyle::WithArguments, LaunchStyle::SetArguments],
            (Some(_), None) => &[LaunchStyle::WithArguments],
            (None, _) => &[LaunchStyle::SetArguments],
        }
    }

    #[inline]
    pub fn launch_style(&self) -> LaunchStyle {
        if self.sets_arguments.load(Relaxed) {
            LaunchStyle::SetArguments
        } else {
            LaunchStyle::WithArguments
        }
    }

    /// Chooses among [`Self::launch_styles`] for all later launches.
    pub fn set_launch_style(&self, style: LaunchStyle) {
        self.sets_arguments
            .store(style == LaunchStyle::SetArguments, Relaxed);
    }

    /// The first error that a wrapper's destructor met since this was last asked.
    pub fn take_failed_release(&self) -> Option<Error> {
        self.failed_release.lock().ok()?.take()
    }

    #[inline]
    pub(crate) fn note_release(&self, result: Result<()>) {
        if let Err(error) = result
            && let Ok(mut first) = self.failed_release.lock()
        {
            first.get_or_insert(error);
        }
    }
}

/// What a call writes to its output parameter: `returned(|out| call!(ur, urEventGetNativeHandle(event, out)))`.
///
/// `T` is a C type, so all zeroes must be a value of it.
#[inline]
pub fn returned<T: Copy>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    call(value.as_mut_ptr())?;
    // SAFETY: it is zeroed or written by the library, and both are values of a C type.
    Ok(unsafe { value.assume_init() })
}

/// Asks how many handles there are, then for all of them.
pub(crate) fn listed<T>(
    call: impl Fn(u32, *mut *mut T, *mut u32) -> Result<()>,
) -> Result<Vec<*mut T>> {
    let count = returned(|total| call(0, null_mut(), total))?;
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        call(count, handles.as_mut_ptr(), null_mut())?;
    }
    Ok(handles)
}
