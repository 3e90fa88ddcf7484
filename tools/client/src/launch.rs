//! One launch for every release.

use std::ptr::{null, null_mut};

use smallvec::SmallVec;
use ur_sys::*;

use crate::{Address, Buffer, Command, Kernel, Output, Result, Usm, call, descriptor};

/// How arguments reach the adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchStyle {
    /// `urEnqueueKernelLaunchWithArgsExp`, from 2026.0 on.
    WithArguments,
    /// `urKernelSetArg*`, then `urEnqueueKernelLaunch`, before 2026.2. Threads must not share a kernel.
    SetArguments,
}

/// The items of a launch, and how they are grouped. It converts from `64` or `[8, 8]`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    pub dimensions: u32,
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
    pub offset: Option<[usize; 3]>,
    pub cooperative: bool,
    pub cluster: Option<[u32; 3]>,
    /// Bytes of local memory that are no argument.
    pub work_group_memory: Option<usize>,
}

#[inline]
fn padded(sizes: &[usize], with: usize) -> [usize; 3] {
    std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(with))
}

impl Range {
    #[inline]
    pub fn new(global: &[usize]) -> Self {
        Self {
            dimensions: global.len() as u32,
            global: padded(global, 1),
            ..Self::default()
        }
    }

    #[inline]
    pub fn local(self, local: &[usize]) -> Self {
        Self {
            local: Some(padded(local, 1)),
            ..self
        }
    }

    #[inline]
    pub fn offset(self, offset: &[usize]) -> Self {
        Self {
            offset: Some(padded(offset, 0)),
            ..self
        }
    }

    /// The offset, global size and local size, as the entry points take them.
    #[inline]
    pub fn pointers(&self) -> [*const usize; 3] {
        let optional =
            |sizes: &Option<[usize; 3]>| sizes.as_ref().map_or(null(), |sizes| sizes.as_ptr());
        [
            optional(&self.offset),
            self.global.as_ptr(),
            optional(&self.local),
        ]
    }

    /// Lends the launch properties in their form from 2026.0 on, or null if there are none.
    #[inline]
    fn with_chain<T>(
        &self,
        launch: impl FnOnce(*const ur_kernel_launch_ext_properties_t) -> T,
    ) -> T {
        if !self.cooperative && self.cluster.is_none() && self.work_group_memory.is_none() {
            return launch(null());
        }
        let flags = ur_kernel_launch_flags_t::COOPERATIVE.when(self.cooperative);
        let mut head = descriptor!(ur_kernel_launch_ext_properties_t, KERNEL_LAUNCH_EXT_PROPERTIES, flags: flags);
        let (mut cluster, mut memory);
        if let Some(sizes) = self.cluster {
            cluster = descriptor!(ur_kernel_launch_cluster_property_t, KERNEL_LAUNCH_CLUSTER_PROPERTY,
                clusterDim: sizes);
            head.pNext = (&raw mut cluster).cast();
        }
        if let Some(size) = self.work_group_memory {
            memory = descriptor!(ur_kernel_launch_workgroup_property_t, KERNEL_LAUNCH_WORKGROUP_PROPERTY,
                pNext: head.pNext, workgroup_mem_size: size);
            head.pNext = (&raw mut memory).cast();
        }
        launch(&head)
    }

    /// The launch properties in 2025.3's form.
    #[inline]
    fn property_list(&self) -> SmallVec<v2025_3::ur_kernel_launch_property_t, 3> {
        use v2025_3::{
            ur_kernel_launch_property_id_t as Id, ur_kernel_launch_property_value_t as Value,
        };
        let mut list = SmallVec::new();
        let mut push = |id, value| list.push(v2025_3::ur_kernel_launch_property_t { id, value });
        if self.cooperative {
            push(Id::COOPERATIVE, Value { cooperative: 1 });
        }
        if let Some(sizes) = self.cluster {
            push(Id::CLUSTER_DIMENSION, Value { clusterDim: sizes });
        }
        if let Some(size) = self.work_group_memory {
            push(
                Id::WORK_GROUP_MEMORY,
                Value {
                    workgroup_mem_size: size,
                },
            );
        }
        list
    }
}

impl From<usize> for Range {
    #[inline]
    fn from(global: usize) -> Self {
        Self::new(&[global])
    }
}

impl<const N: usize> From<[usize; N]> for Range {
    #[inline]
    fn from(global: [usize; N]) -> Self {
        Self::new(&global)
    }
}

/// One kernel argument.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    Value(&'a [u8]),
    Pointer(Address),
    /// A buffer, which may be null, or an image.
    Memory(ur_mem_handle_t, ur_mem_flags_t),
    Local(usize),
    Sampler(ur_sampler_handle_t),
}

/// So many bytes of local memory.
#[derive(Clone, Copy, Debug)]
pub struct Local(pub usize);

/// What [`args!`](crate::args) accepts.
pub trait AsArg {
    fn as_arg(&self) -> Arg<'_>;
}

macro_rules! as_arg {
    ($this:ident: $($type:ty),* => $arg:expr) => {$(
        impl AsArg for $type {
            #[inline]
            fn as_arg(&self) -> Arg<'_> {
                let $this = self;
                $arg
            }
        }
    )*};
}

as_arg!(number: u8, u16, u32, u64, i32, i64, usize, f32, f64 => {
    // SAFETY: a number has no padding, and the slice borrows it.
    Arg::Value(unsafe { std::slice::from_raw_parts(std::ptr::from_ref(number).cast(), size_of_val(number)) })
});
as_arg!(arg: Arg<'_> => *arg);
as_arg!(bytes: [u8], Vec<u8> => Arg::Value(bytes));
as_arg!(address: Address => Arg::Pointer(*address));
as_arg!(usm: Usm => Arg::Pointer(usm.address()));
as_arg!(buffer: Buffer => Arg::Memory(buffer.raw, ur_mem_flags_t::READ_WRITE));
as_arg!(local: Local => Arg::Local(local.0));

impl<T: AsArg + ?Sized> AsArg for &T {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        T::as_arg(self)
    }
}

impl Arg<'_> {
    /// As `urEnqueueKernelLaunchWithArgsExp` takes it.
    #[inline]
    pub fn raw(&self, index: u32) -> ur_exp_kernel_arg_properties_t {
        use {ur_exp_kernel_arg_type_t as Type, ur_exp_kernel_arg_value_t as Value};
        let (type_, size, value) = match *self {
            Self::Value(bytes) => (
                Type::VALUE,
                bytes.len(),
                Value {
                    value: bytes.as_ptr().cast(),
                },
            ),
            Self::Pointer(address) => (
                Type::POINTER,
                size_of::<usize>(),
                Value {
                    pointer: address.ptr(),
                },
            ),
            Self::Memory(memory, flags) => {
                let tuple = ur_exp_kernel_arg_mem_obj_tuple_t {
                    hMem: memory,
                    flags,
                };
                (
                    Type::MEM_OBJ,
                    size_of::<usize>(),
                    Value { memObjTuple: tuple },
                )
            }
            Self::Local(size) => (Type::LOCAL, size, Value { value: null() }),
            Self::Sampler(sampler) => (Type::SAMPLER, size_of::<usize>(), Value { sampler }),
        };
        let stype = ur_structure_type_t::EXP_KERNEL_ARG_PROPERTIES;
        ur_exp_kernel_arg_properties_t {
            stype,
            pNext: null_mut(),
            type_,
            index,
            size,
            value,
        }
    }
}

impl Kernel {
    /// Releases before 2026.2 only.
    #[inline]
    pub fn set_arg(&self, index: u32, arg: Arg) -> Result<()> {
        let (ur, kernel) = (&self.ur.set_argument, self.raw);
        match arg {
            Arg::Value(bytes) => {
                call!(
                    ur,
                    urKernelSetArgValue(kernel, index, bytes.len(), null(), bytes.as_ptr().cast())
                )
            }
            Arg::Pointer(address) => call!(
                ur,
                urKernelSetArgPointer(kernel, index, null(), address.ptr())
            ),
            Arg::Memory(memory, flags) => {
                let properties = descriptor!(ur_kernel_arg_mem_obj_properties_t, KERNEL_ARG_MEM_OBJ_PROPERTIES, memoryAccess: flags);
                call!(ur, urKernelSetArgMemObj(kernel, index, &properties, memory))
            }
            Arg::Local(size) => call!(ur, urKernelSetArgLocal(kernel, index, size, null())),
            Arg::Sampler(sampler) => {
                call!(ur, urKernelSetArgSampler(kernel, index, null(), sampler))
            }
        }
    }
}

impl<O: Output> Command<'_, O> {
    /// Launches in the library's current [`LaunchStyle`]. Up to 16 arguments fit without allocating.
    #[inline]
    pub fn launch(
        self,
        kernel: &Kernel,
        range: impl Into<Range>,
        args: &[Arg],
    ) -> Result<O::Value> {
        self.launch_indexed(kernel, range, (0..).zip(args.iter().copied()))
    }

    /// The same, with each argument's index spelled out.
    #[inline]
    pub fn launch_indexed<'a>(
        self,
        kernel: &Kernel,
        range: impl Into<Range>,
        args: impl IntoIterator<Item = (u32, Arg<'a>)>,
    ) -> Result<O::Value> {
        let range = range.into();
        let (raw, n, [offset, global, local]) = (kernel.raw, range.dimensions, range.pointers());
        self.submit(|ur, queue, count, waits, event| {
            macro_rules! launch {
                ($table:expr, $function:ident($($more:expr),*)) => {
                    call!($table, $function(queue, raw, n, offset, global, local, $($more,)* count, waits, event))
                };
            }
            if ur.launch_style() == LaunchStyle::WithArguments {
                let mut list = SmallVec::<_, 16>::new();
                list.extend(args.into_iter().map(|(index, arg)| arg.raw(index)));
                let (length, list) = counted(&list);
                return range.with_chain(|chain| launch!(ur, urEnqueueKernelLaunchWithArgsExp(length, list, chain)));
            }
            for (index, arg) in args {
                kernel.set_arg(index, arg)?;
            }
            if ur.v2025.urEnqueueKernelLaunch.is_none() {
                return range.with_chain(|chain| launch!(ur.set_argument, urEnqueueKernelLaunch(chain)));
            }
            let list = range.property_list();
            let (length, list) = counted(&list);
            launch!(ur.v2025, urEnqueueKernelLaunch(length, list))
        })
    }
}

#[inline]
pub(crate) fn counted<T>(items: &[T]) -> (u32, *const T) {
    (
        items.len() as u32,
        if items.is_empty() {
            null()
        } else {
            items.as_ptr()
        },
    )
}
